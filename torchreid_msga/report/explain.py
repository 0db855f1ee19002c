"""`explain`: heat maps and a model's own maps for any images, and where two of them agree."""

from collections.abc import Sequence
from pathlib import Path

from ..checkpoint import load_model
from ..data.images import check_readable
from ..data.samples import Sample
from ..files import check_replaceable
from ..inference.inputs import image_files
from ..models.interface import Size
from ..progress import progress
from ..runtime import Runtime, pick_device
from .labels import short_name
from .overlays import agreement_row, explained_row
from .page import PAGE, write_page
from .pictures import distinct, save_picture
from .rows import draw_rows

MOST_PAIRS = 100  # in agreement.png


def explain(
    checkpoint: str | Path,
    images: Sequence[str | Path],
    folder: str | Path,
    *,
    patch: Size | None = None,
    model: str | None = None,
    device: str | None = None,
) -> Path:
    """Write `folder`/explain.html and a NAME-explained.png for each image, and return the page's path.

    Args:
        images: files, or folders of them. Their camera is unknown to the model.
        patch: the row and column of the patch whose neighbours to show.
        model: the name of the model in one of torchreid's own checkpoints.
    """
    paths, folder = image_files(images), Path(folder).expanduser()
    check_replaceable(folder / "explain.html", PAGE)
    check_readable(paths)
    network, preprocessing = load_model(checkpoint, model)
    runtime, samples = (
        Runtime(network, pick_device(device), compile=False),
        [Sample(str(p), 0, 0) for p in paths],
    )

    rows, pairs = [], []
    for sample, name in zip(progress(samples, "Explaining", unit="image"), distinct(p.stem for p in paths)):
        rows.append(explained_row(runtime, preprocessing, sample, short_name(sample.path), patch))
        save_picture(draw_rows(rows[-1:]), folder / f"{name}-explained.png")
        if network.num_parts and sample is not samples[0]:
            pairs.append(agreement_row(runtime, preprocessing, [samples[0], sample], "With the first image"))
    if pairs:
        save_picture(draw_rows(pairs[:MOST_PAIRS], across=4), folder / "agreement.png")
    return write_page(
        folder / "explain.html",
        title="What the model looks at",
        checkpoint=short_name(checkpoint),
        explained=rows,
        pairs=pairs,
    )
