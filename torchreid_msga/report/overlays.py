"""Drawing a model's maps, and the training views, over images."""

from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import Image, ImageColor, ImageDraw
from torch import Tensor

from ..data.preprocessing import Preprocessing
from ..data.samples import ImageBatches, Sample
from ..data.transforms.views import Views
from ..errors import UserError
from ..models.interface import Map, Size
from ..runtime import Runtime
from .pictures import COLOURS, INK, RULE, font, to_picture
from .rows import HEIGHT, WIDTH, Row, Tile, fit
from .saliency import heat_map
from .sampling import SEED


def explained_row(
    runtime: Runtime, preprocessing: Preprocessing, sample: Sample, caption: str, patch: Size | None = None
) -> Row:
    """The image, its heat map, and the model's own maps, among them any neighbours of `patch`."""
    model, size = runtime.model, (preprocessing.height, preprocessing.width)
    pixels = ImageBatches([sample], *size).image(0)
    image = preprocessing.normalize(pixels.to(runtime.device))
    camera = torch.tensor([sample.camera], device=runtime.device)
    with torch.no_grad():
        try:
            maps = model.maps(image, camera, patch)
        except ValueError as error:
            raise UserError(f"Cannot show that patch: {error}. Change --patch, or leave it out.") from error
        shares = runtime.forward(image[None], camera).visibility if model.predicts_visibility else None
    tiles = [Tile(fit(to_picture(pixels)), "image" if shares is None else f"{shares.mean():.0%} in sight")]
    for name, shown in ({"heat map": Map(heat_map(model, image, camera), "heat")} | maps).items():
        values = model.to_pixels(shown.values, size, "bilinear" if shown.style == "heat" else "nearest").cpu()
        picture = {"heat": _glow, "veil": _veiled, "labels": _tinted}[shown.style](pixels, values)
        if shown.marked:
            ImageDraw.Draw(picture).rectangle(
                shown.marked, outline="#ffe000", width=max(1, picture.height // 96)
            )
        tiles.append(Tile(fit(picture), name))
    return Row(caption, tiles)


def _glow(pixels: Tensor, values: Tensor) -> Image.Image:
    """Colour a grey copy of the image from dark (0) to yellow (the greatest of the `values` [H, W])."""
    from matplotlib import colormaps

    colours = colormaps["inferno"]((values / values.max().clamp(min=1e-30)).numpy(), bytes=True)
    return Image.blend(to_picture(pixels).convert("L").convert("RGB"), Image.fromarray(colours[..., :3]), 0.6)


def _veiled(pixels: Tensor, clear: Tensor) -> Image.Image:
    """Hatch the image where `clear` [H, W] is 0. A plain shade could be taken for dark clothes."""
    height, width = clear.shape
    diagonal = (torch.arange(height)[:, None] + torch.arange(width)) * 24 // height
    return to_picture(pixels.float().lerp(25.0 + 35 * (diagonal % 2), 0.85 * (1 - clear)))


def _tinted(pixels: Tensor, labels: Tensor) -> Image.Image:
    """A colour for each of the `labels` [H, W], and hatching where it is -1."""
    colours = torch.tensor([ImageColor.getrgb(colour) for colour in COLOURS])[labels.long() % len(COLOURS)]
    return _veiled(
        pixels.float().mean(dim=0).lerp(colours.permute(2, 0, 1).float(), 0.55), (labels >= 0).float()
    )


@torch.no_grad()
def agreement_row(
    runtime: Runtime, preprocessing: Preprocessing, pair: Sequence[Sample], caption: str
) -> Row:
    """Two images, and between them each part's cosine similarity, as far as both show that part."""
    pixels = ImageBatches(pair, preprocessing.height, preprocessing.width).images(range(2))
    outputs, parts = (
        runtime.forward(preprocessing.normalize(pixels.to(runtime.device))),
        runtime.model.num_parts,
    )
    first, second = outputs.embedding.float().unflatten(1, (1 + parts, -1))
    cosines = torch.cosine_similarity(first, second, dim=1)[1:].cpu()
    seen = torch.ones(parts) if outputs.visibility is None else outputs.visibility.amin(dim=0).cpu()
    bars = Image.new("RGB", (WIDTH, HEIGHT), "white")
    pen, step = ImageDraw.Draw(bars), HEIGHT / parts
    for part, (cosine, share) in enumerate(zip(cosines.tolist(), seen.tolist())):
        top, colour = part * step, COLOURS[part % len(COLOURS)] if share >= 0.5 else RULE
        pen.rectangle([0, top + 0.55 * step, max(1, cosine * WIDTH), top + 0.85 * step], colour)
        pen.text(
            (0, top + 0.5 * step),
            f"{cosine:.2f}" + " hidden" * (share < 0.5),
            INK,
            font(min(12, max(6, int(step / 2)))),
            "ld",
        )
    whole = torch.cosine_similarity(first.flatten(), second.flatten(), dim=0)
    tiles = [Tile(fit(to_picture(image)), Path(sample.path).name) for image, sample in zip(pixels, pair)]
    return Row(caption, [*tiles, Tile(bars, f"by part; in all {whole:.2f}")])


def view_rows(samples: Sequence[Sample], preprocessing: Preprocessing, views: Views) -> list[Row]:
    """Figure 3: what training would make of each of the images."""
    images = ImageBatches(samples, preprocessing.height, preprocessing.width).images(range(len(samples)))
    draws = torch.rand(len(samples), views.num_draws, generator=torch.Generator().manual_seed(SEED))
    made = [view.images for view in views(images, draws, images.roll(1, 0))]
    shown = (
        dict(zip(("original", "erased", "cropped"), made))
        if made[1:]
        else {"image": images, "as trained on": made[0]}
    )
    return [
        Row(Path(sample.path).name, [Tile(fit(to_picture(batch[i])), name) for name, batch in shown.items()])
        for i, sample in enumerate(samples)
    ]
