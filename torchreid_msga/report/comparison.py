"""`occlusion`: several checkpoints' occlusion curves, side by side."""

import json
from collections.abc import Sequence
from pathlib import Path

from torch import nn

from .. import metrics
from ..data.manager import Camera, MSGADataManager
from ..data.preprocessing import Preprocessing
from ..engine.checkpoint import Checkpoint
from ..engine.evaluation import Evaluation, labels
from ..engine.runtime import Runtime, pick_device
from ..engine.weights import load_model
from ..errors import UserError
from ..files import atomic_path
from .charts import comparison_chart
from .occlusion import SHARES, can_cover, occlusion_curves
from .page import write_page
from .pictures import save_picture
from .sampling import SEED, embed

METRIC = "cosine"


def compare_occlusion(
    checkpoints: Sequence[str | Path],
    dataset: str,
    root: str | Path,
    folder: str | Path,
    *,
    models: Sequence[str] = (),
    queries: int = 500,
    device: str | None = None,
) -> Path:
    """Write occlusion.html, .png and .json to `folder`, and return the page's path.

    Every checkpoint gets the same sample of up to `queries` queries, behind the same covers.
    `models` names the models in torchreid's own checkpoints: one name for them all, or one each.
    """
    if queries < 1:
        raise UserError(f"--queries must be 1 or more, not {queries}.")
    where, folder = pick_device(device), Path(folder).expanduser()
    loaded = _load([str(path) for path in checkpoints], models)
    curves = {}
    with atomic_path(folder / "occlusion.json") as scratch:  # an unwritable folder shows before the work
        scratch.touch()
        for path in list(loaded):
            print(f"##### {path} #####")
            model, preprocessing, cameras = loaded.pop(path)
            runtime = Runtime(model, where, compile=False)
            evaluation = _evaluate(runtime, preprocessing, cameras, dataset, root)
            curves[path] = last = occlusion_curves(evaluation, runtime, preprocessing, queries)
        numbers = {
            "dataset": dataset,
            "metric": METRIC,
            "queries": last.queries,
            "seed": SEED,
            "shares": SHARES,
        }
        scratch.write_text(json.dumps(numbers | {"mAP": {p: c.mAP for p, c in curves.items()}}, indent=2))
    chart = comparison_chart(curves)
    save_picture(chart, folder / "occlusion.png")
    return write_page(
        folder / "occlusion.html",
        title=f"Occlusion on {dataset}",
        evaluation=evaluation,
        occlusion=last,
        curves=curves,
        figure=chart,
    )


def _load(
    paths: list[str], models: Sequence[str]
) -> dict[str, tuple[nn.Module, Preprocessing, list[Camera]]]:
    """All the models at once, so that a bad last checkpoint does not waste the work on the others."""
    read = [Checkpoint.read(path) for path in paths]
    unnamed = [index for index, checkpoint in enumerate(read) if checkpoint.model_name is None]
    if len(models) == len(paths):
        names = dict(enumerate(models))
    elif len(models) in (0, len(unnamed)) or (unnamed and len(models) == 1):
        names = dict(zip(unnamed, list(models) * len(unnamed)))
    else:
        raise UserError(
            f"--model has {len(models)} names, but {len(unnamed)} of the checkpoints need one. "
            "Give one name for all of torchreid's own checkpoints, or one for each."
        )
    return {
        paths[i]: (*load_model(checkpoint, names.get(i)), checkpoint.cameras)
        for i, checkpoint in enumerate(read)
    }


def _evaluate(
    runtime: Runtime, preprocessing: Preprocessing, cameras: list[Camera], name: str, root: str | Path
) -> Evaluation:
    data = MSGADataManager(str(root), name, name, use_gpu=False, test_only=True, cameras=cameras)
    query, gallery = (data.test_loader[name][part].dataset.samples for part in ("query", "gallery"))
    features = embed(runtime, preprocessing, [*query, *gallery]).split([len(query), len(gallery)])
    q_pids, g_pids, q_camids, g_camids = labels(query, gallery)
    scores = metrics.score_features(features[0], features[1], q_pids, g_pids, q_camids, g_camids, METRIC)
    evaluation = Evaluation(
        name, query, gallery, features[0], features[1], METRIC, scores, notes=data.splits[name].notes
    )
    if not can_cover(evaluation):
        raise UserError(f"The gallery of '{name}' shows one person, and covers must show others. Add one.")
    return evaluation
