"""`explain`: heat maps, attention and graph neighbours for any images."""

from collections.abc import Sequence
from pathlib import Path

from ..data.images import FORMAT_NAMES, list_images
from ..data.manager import check_readable
from ..data.samples import Sample
from ..engine.runtime import Runtime, pick_device
from ..engine.weights import load_model
from ..errors import UserError
from ..models.backbone import Size
from ..progress import progress
from .overlays import explained_row, graph_layers
from .page import write_page
from .pictures import distinct, save_picture
from .rows import draw_rows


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
    given = [Path(image).expanduser() for image in images]
    paths = [path for item in given for path in (list_images(item) if item.is_dir() else [item])]
    if not paths:
        raise UserError(f"There is no image in {', '.join(map(str, images))}. Give {FORMAT_NAMES} files.")
    samples = [Sample(str(path), 0, 0) for path in paths]
    check_readable(samples)
    network, preprocessing = load_model(checkpoint, model)
    runtime = Runtime(network, pick_device(device), compile=False)
    if patch and not graph_layers(runtime):
        raise UserError(
            f"The model in {checkpoint} has no graph layers, so no neighbours. Leave --patch out."
        )

    folder, rows = Path(folder).expanduser(), []
    for sample, name in zip(progress(samples, "Explaining", unit="image"), distinct(p.stem for p in paths)):
        rows.append(explained_row(runtime, preprocessing, sample, sample.path, patch))
        save_picture(draw_rows(rows[-1:]), folder / f"{name}-explained.png")
    return write_page(
        folder / "explain.html",
        title="What the model looks at",
        checkpoint=checkpoint,
        layers=graph_layers(runtime),
        explained=rows,
    )
