"""Drawing a model's maps, and the three views, over images."""

from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import Image, ImageDraw
from torch import Tensor

from ..data import hiding
from ..data.preprocessing import Preprocessing
from ..data.samples import ImageBatches, Sample
from ..data.views import NUM_DRAWS, Views
from ..engine.runtime import Runtime
from ..models import MSGAReID
from ..models.backbone import Size
from .pictures import to_picture
from .rows import Row, Tile, fit
from .saliency import choose_patch, graph_maps, heat_map, to_pixels
from .sampling import SEED


def graph_layers(runtime: Runtime) -> int:
    """How many graph layers the model has: none in torchreid's own models."""
    return len(runtime.model.graph.layers) if isinstance(runtime.model, MSGAReID) else 0


def explained_row(
    runtime: Runtime, preprocessing: Preprocessing, sample: Sample, caption: str, patch: Size | None = None
) -> Row:
    """The image and its heat map; then, for each graph layer, the attention and `patch`'s neighbours."""
    model, size = runtime.model, (preprocessing.height, preprocessing.width)
    pixels = ImageBatches([sample], *size).image(0)
    image = preprocessing.normalize(pixels.to(runtime.device))
    camera = torch.tensor([sample.camera], device=runtime.device)
    shown = {
        "image": to_picture(pixels),
        "heat map": _glow(pixels, to_pixels(model, heat_map(model, image, camera), size)),
    }
    if isinstance(model, MSGAReID) and graph_layers(runtime):
        patch = choose_patch(model, size, patch)
        layers = list(enumerate(graph_maps(model, image, patch, camera), 1))
        for number, maps in layers:
            shown[f"attention\nlayer {number}"] = _glow(pixels, to_pixels(model, maps.attention, size))
        for number, maps in layers:
            joined = to_pixels(model, maps.neighbours, size, "nearest").cpu()
            shown[f"neighbours\nlayer {number}"] = _outlined(_veiled(pixels, joined), model, patch)
    return Row(caption, [Tile(fit(picture), name) for name, picture in shown.items()])


def _glow(pixels: Tensor, values: Tensor) -> Image.Image:
    """Colour a grey copy of the image from dark (0) to yellow (the greatest of the `values` [H, W])."""
    from matplotlib import colormaps

    colours = colormaps["inferno"]((values / values.max().clamp(min=1e-30)).cpu().numpy(), bytes=True)
    return Image.blend(to_picture(pixels).convert("L").convert("RGB"), Image.fromarray(colours[..., :3]), 0.6)


def _veiled(pixels: Tensor, clear: Tensor) -> Image.Image:
    """Hatch the image where `clear` [H, W] is 0. A plain shade could be taken for dark clothes."""
    height, width = clear.shape
    diagonal = (torch.arange(height)[:, None] + torch.arange(width)) * 24 // height
    return to_picture(pixels.float().lerp(25.0 + 35 * (diagonal % 2), 0.85 * (1 - clear)))


def _outlined(picture: Image.Image, model: MSGAReID, patch: Size) -> Image.Image:
    top, left = (place * model.backbone.stride for place in patch)
    box = [left, top, left + model.backbone.patch - 1, top + model.backbone.patch - 1]
    ImageDraw.Draw(picture).rectangle(box, outline="#ffe000", width=max(1, picture.height // 96))
    return picture


def view_rows(
    samples: Sequence[Sample], preprocessing: Preprocessing, views: Views, hide: hiding.Hiding | None
) -> list[Row]:
    """Figure 3: what training would make of each of the images."""
    images = ImageBatches(samples, preprocessing.height, preprocessing.width).images(range(len(samples)))
    generator, donors = torch.Generator().manual_seed(SEED), images.roll(1, 0)
    made = views(images, torch.rand(len(samples), NUM_DRAWS, generator=generator), donors)
    if hide:
        made[0] = hide(
            made[0], donors, torch.rand(len(samples), hiding.NUM_DRAWS, generator=generator)
        ).images
    shown = dict(zip(("original", "erased", "cropped"), made))
    if not views.three:
        shown = {"image": images, "as trained on": made[0]}
    return [
        Row(Path(sample.path).name, [Tile(fit(to_picture(batch[i])), name) for name, batch in shown.items()])
        for i, sample in enumerate(samples)
    ]
