"""The files of one run in `data.save_dir`, and the rule that no run overwrites another's."""

import json
from pathlib import Path
from typing import Any

from .. import distributed
from ..errors import UserError
from ..files import atomic_path
from .checkpoint import BEST, Checkpoint, epoch_files, save_file


def check_free(save_dir: str | Path, resumed: Path | None) -> None:
    """Raise unless `save_dir` holds no checkpoints, or its newest is the one that this run continues."""
    best = Path(save_dir, "model", BEST)
    existing = list(epoch_files(save_dir).values()) or ([best] if best.exists() else [])
    if existing and not (resumed and resumed.exists() and resumed.samefile(existing[-1])):
        raise UserError(
            f"{save_dir} already holds the checkpoints of a run, up to {existing[-1].name}. "
            "Continue that run with model.resume auto, or choose another data.save_dir."
        )


class RunFolder:
    """Only one rank writes. `newest` is the checkpoint that this run last read or wrote."""

    def __init__(self, path: str | Path, keep: int = 3, newest: Path | None = None) -> None:
        self.path, self.keep, self.newest = Path(path), keep, newest
        self.best = self.path / "model" / BEST

    def best_score(self) -> float:
        """The validation mAP that a model must beat to become model-best."""
        history = Checkpoint.read(self.best).history if self.best.exists() else []
        return history[-1].get("val_mAP", -1.0) if history else -1.0

    def save_epoch(self, contents: dict[str, Any]) -> None:
        """Write the epoch's checkpoint and, once it is safe, delete the oldest and any killed write."""
        if not distributed.is_writer():
            return
        check_free(self.path, self.newest)  # another run may have started here meanwhile
        path = self.path / "model" / f"model.pth.tar-{contents['epoch']}"
        if path.exists():  # the one that this run resumed from
            return
        for leftover in self.path.glob("model/.model*.part"):
            leftover.unlink(missing_ok=True)
        save_file(contents, path)
        self.newest = path
        print(f'Checkpoint saved to "{path}"', flush=True)
        for old in list(epoch_files(self.path).values())[: -self.keep]:
            old.unlink()

    def save_best(self, contents: dict[str, Any]) -> None:
        if distributed.is_writer():
            save_file(contents, self.best)
            print(f'Best on validation so far, saved to "{self.best}"')

    def write_text(self, name: str, text: str) -> None:
        if distributed.is_writer():
            with atomic_path(self.path / name) as scratch:
                scratch.write_text(text, encoding="utf-8")

    def write_json(self, name: str, data: Any) -> None:
        self.write_text(name, json.dumps(data, indent=2) + "\n")

    def finished_epochs(self) -> int:
        """How many epochs the run had when it last ended with its final test."""
        path = self.path / "history.json"
        history = json.loads(path.read_text(encoding="utf-8")) if path.exists() else []
        return history[-1]["epoch"] if history and history[-1].get("finished") else 0
