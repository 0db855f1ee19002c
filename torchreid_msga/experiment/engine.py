"""The engine that users get, which can also draw. Reports build on the engine, so it cannot import them."""

from pathlib import Path

from ..engine.engine import ReIDEngine
from ..engine.evaluation import Evaluation
from ..report import save_ranked_lists


class MSGAEngine(ReIDEngine):
    __doc__ = ReIDEngine.__doc__

    def draw_ranked_lists(self, evaluation: Evaluation, folder: Path, topk: int) -> None:
        save_ranked_lists(evaluation, folder, topk)
