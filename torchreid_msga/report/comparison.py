"""`occlusion`: several checkpoints' occlusion curves, side by side."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

from ..checkpoint import Checkpoint, load_model
from ..data.datasets import Trained, load_splits
from ..data.images import PICTURE
from ..data.samples import samples_of
from ..engine.evaluation import score
from ..errors import UserError
from ..files import Kind, check_replaceable, output_file
from ..runtime import Runtime, pick_device
from .charts import comparison_chart
from .labels import model_labels, model_names
from .occlusion import SHARES, can_cover, occlusion_curves
from .page import PAGE, write_page
from .pictures import save_picture
from .sampling import SEED, embed

log = logging.getLogger(__name__)

METRIC = "cosine"
CURVES = Kind(
    "a file of occlusion curves",
    lambda path: json.loads(path.read_bytes()).keys() >= {"shares", "mAP", "seed"},
)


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
    check_replaceable(folder / "occlusion.png", PICTURE)
    check_replaceable(folder / "occlusion.html", PAGE)
    read = [Checkpoint.read(path) for path in checkpoints]  # all now, so that a bad last one wastes no work
    loaded = [load_model(*pair) for pair in zip(read, model_names(checkpoints, models))]
    split_ids = (
        c.config.get("data.split_id", 0) for c in read if dataset in c.config.get("data.sources", ())
    )
    trained = Trained.of_all([checkpoint.trained for checkpoint in read])
    splits = load_splits(dataset, root, use="test", trained=trained, split_id=next(split_ids, 0))
    if leak := trained.leak_in(splits):
        splits.leak = leak
        log.warning(f"LEAK: {leak}")

    curves = []
    with output_file(folder / "occlusion.json", CURVES) as scratch:
        scratch.touch()  # an unwritable folder shows before the work
        for path, checkpoint, (model, preprocessing) in zip(checkpoints, read, loaded):
            log.info(f"##### {path} #####")
            runtime = Runtime(model, where, compile=False)
            query, gallery = (
                samples_of(splits, part, checkpoint.cameras) for part in (splits.query, splits.gallery)
            )
            features = embed(runtime, preprocessing, query + gallery).split([len(query), len(gallery)])
            evaluation = score(splits.name, query, gallery, features[0], features[1], metric=METRIC).of(
                splits
            )
            if not can_cover(evaluation):
                raise UserError(
                    f"The gallery of '{splits.name}' shows one person, and covers must show others. Add one."
                )
            curves.append(occlusion_curves(evaluation, runtime, preprocessing, queries))
        numbers = {
            "dataset": splits.name,
            "metric": METRIC,
            "queries": curves[-1].queries,
            "seed": SEED,
            "shares": SHARES,
        }
        scores = {str(path): curve.mAP for path, curve in zip(checkpoints, curves)}
        scratch.write_text(json.dumps(({"leak": leak} if leak else {}) | numbers | {"mAP": scores}, indent=2))
    named = dict(zip(model_labels(checkpoints), curves))
    save_picture(chart := comparison_chart(named), folder / "occlusion.png")
    return write_page(
        folder / "occlusion.html",
        title=f"Occlusion on {splits.name}",
        evaluation=evaluation,
        occlusion=curves[-1],
        curves=named,
        figure=chart,
    )
