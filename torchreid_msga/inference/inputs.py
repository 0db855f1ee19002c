"""Whatever callers hold, as RGB images. What could be read in two ways is refused."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from ..data.images import FORMAT_NAMES, list_images, read_image, to_rgb
from ..errors import UserError

ImageLike = str | os.PathLike | Image.Image | np.ndarray | Tensor
Images = ImageLike | Iterable[ImageLike]

_CHANNELS = (1, 3, 4)
_ROUNDING = 0.01  # how far past 0..1 float pixels may lie


def each_image(images: Images) -> Iterable[ImageLike]:
    """One image as a list of one. Anything else, a 4-D batch or an array of paths included, is iterated."""
    if isinstance(images, np.ndarray | Tensor):
        return images if images.ndim in (1, 4) else [images]
    return images if isinstance(images, Iterable) and not isinstance(images, str | bytes) else [images]


def as_image(image: Images) -> Image.Image:
    """One path, PIL image, array or tensor as an upright RGB image."""
    if isinstance(image, str | os.PathLike):
        path = Path(image).expanduser()
        if os.path.isdir(path):  # noqa: PTH112 - Path's own raises where access is denied
            raise UserError(f"{path} is a folder. Give a list of its image files.")
        return read_image(path)
    if isinstance(image, np.ndarray | Tensor):
        image = Image.fromarray(_as_bytes(image))
    if not isinstance(image, Image.Image):
        raise UserError(f"An image must be a path, PIL image, array or tensor, not {type(image).__name__}.")
    if 0 in image.size:
        raise UserError(f"An image of {image.height}x{image.width} pixels is empty. Leave it out.")
    return to_rgb(image)


def _as_bytes(pixels: np.ndarray | Tensor) -> np.ndarray:
    """To uint8 [H, W] or [H, W, C]. Where both ends could be the channels, a tensor's come first."""
    shape = tuple(pixels.shape)
    first, last = (len(shape) == 3 and shape[end] in _CHANNELS for end in (0, -1))
    if 0 in shape or not (first or last or len(shape) == 2):
        raise UserError(f"An image cannot have the shape {shape}. Give H x W x 3, 3 x H x W or H x W pixels.")
    if isinstance(pixels, Tensor):
        last = last and not first
        pixels = (pixels.float() if pixels.is_floating_point() else pixels).numpy(force=True)
    if first and not last:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.dtype.kind == "f":
        low, high = pixels.min(), pixels.max()
        if not -_ROUNDING <= low <= high <= 1 + _ROUNDING:
            raise UserError(
                f"Float pixels must run from 0 to 1, not from {low:.3g} to {high:.3g}. "
                "Divide by 255, and leave normalising to the extractor."
            )
        pixels = np.rint(255 * pixels.astype(np.float32).clip(0, 1)).astype(np.uint8)
    if pixels.dtype != np.uint8:
        raise UserError(
            f"Pixels of type {pixels.dtype} have no set range. Give uint8, or floats from 0 to 1."
        )
    return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels


def pixel_boxes(boxes: ArrayLike | Tensor, width: int, height: int) -> list[tuple[int, int, int, int]]:
    """Rows of x1, y1, x2, y2 as whole pixels inside a frame. A confidence and a class may follow."""
    form = (
        "Boxes must be rows of x1, y1, x2, y2, with at most a confidence from 0 to 1 and a class after "
        "them. Give those four columns alone."
    )
    try:
        rows = np.array(boxes.tolist() if isinstance(boxes, Tensor) else boxes, float, ndmin=2)
    except (ValueError, TypeError) as error:
        raise UserError(form) from error
    if rows.size == 0:
        return []
    detections = rows.shape[1] in (5, 6) and ((rows[:, 4] >= 0) & (rows[:, 4] <= 1)).all()
    if rows.ndim != 2 or not (rows.shape[1] == 4 or detections):
        raise UserError(f"{form} These have the shape {rows.shape}.")
    rows = rows[:, :4]
    size = np.array([width, height])
    low, high = rows[:, :2].clip(0, size), rows[:, 2:].clip(0, size)
    empty = ~(np.isfinite(rows).all(1) & (low < high).all(1))
    if empty.any():
        raise UserError(
            f"Box {empty.argmax()}, {rows[empty.argmax()].tolist()}, covers no part of a frame {width} "
            f"wide and {height} high. Boxes are x1, y1, x2, y2 in pixels: drop those that are empty or "
            "wholly outside."
        )
    if np.abs(rows).max() < 1.5:
        raise UserError("The boxes look like fractions of the frame. Multiply them by its width and height.")
    low = np.minimum(np.rint(low), size - 1)
    corners = np.hstack([low, np.maximum(np.rint(high), low + 1)])
    return [(x1, y1, x2, y2) for x1, y1, x2, y2 in corners.astype(int).tolist()]


def images_in(folder: str | Path) -> list[Path]:
    """The image files in and below `folder`, of which there must be some."""
    if paths := list_images(Path(folder).expanduser()):
        return paths
    raise UserError(f"{folder} holds no {FORMAT_NAMES} images. Check the path.")


def image_files(paths: Iterable[str | Path]) -> list[Path]:
    """These files, with each folder replaced by its images."""
    given = (Path(path).expanduser() for path in paths)
    return [file for path in given for file in (images_in(path) if path.is_dir() else [path])]
