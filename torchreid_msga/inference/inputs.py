"""Whatever callers hold, as RGB images. What could be read in two ways is refused."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from ..data.images import FORMAT_NAMES, clipped, is_photo, list_images, read_image, to_rgb
from ..errors import UserError

Pixels = np.ndarray | Tensor
ImageLike = str | os.PathLike | Image.Image | np.ndarray | Tensor
Images = ImageLike | Iterable[ImageLike]

_CHANNELS = (1, 3, 4)
_ROUNDING = 0.01  # how far past 0..1 float pixels may lie


def each_image(images: Images) -> Iterable[ImageLike]:
    """One image as a list of one. Anything else, a 4-D batch or an array of paths included, is iterated."""
    if isinstance(images, np.ndarray | Tensor):
        return images if images.ndim in (1, 4) else [images]
    return images if isinstance(images, Iterable) and not isinstance(images, str | bytes) else [images]


def as_image(image: Images, bgr: bool = False, at_least: tuple[int, int] | None = None) -> Image.Image:
    """One path, PIL image, array or tensor as an upright RGB image. `at_least` is `read_image`'s."""
    if isinstance(image, str | os.PathLike):
        path = Path(image).expanduser()
        if os.path.isdir(path):  # noqa: PTH112 - Path's own raises where access is denied
            raise UserError(f"{path} is a folder. Give a list of its image files.")
        return read_image(path, at_least=at_least)
    if isinstance(image, np.ndarray | Tensor):
        return _from_pixels(_channels_last(image), bgr)
    if not isinstance(image, Image.Image):
        raise UserError(f"An image must be a path, PIL image, array or tensor, not {type(image).__name__}.")
    if 0 in image.size:
        raise UserError(f"An image of {image.height}x{image.width} pixels is empty. Leave it out.")
    return to_rgb(image)


def _channels_last(pixels: Pixels) -> Pixels:
    """A view [H, W, C]. Where both ends could be the channels, a tensor's come first."""
    shape = tuple(pixels.shape)
    first, last = (len(shape) == 3 and shape[end] in _CHANNELS for end in (0, -1))
    if 0 in shape or not (first or last or len(shape) == 2):
        raise UserError(f"An image cannot have the shape {shape}. Give H x W x 3, 3 x H x W or H x W pixels.")
    if first and (isinstance(pixels, Tensor) or not last):
        return pixels.swapaxes(0, 1).swapaxes(1, 2)
    return pixels if len(shape) == 3 else pixels[..., None]


def _from_pixels(pixels: Pixels, bgr: bool) -> Image.Image:
    if isinstance(pixels, Tensor):
        pixels = (pixels.float() if pixels.is_floating_point() else pixels).numpy(force=True)
    if (
        pixels.strides[2] < 0 and pixels.shape[2] > 1
    ):  # a flipped view: undone, it is quicker and has alpha last
        pixels, bgr = pixels[..., ::-1], not bgr
    values = np.ascontiguousarray(_as_bytes(pixels))
    height, width, channels = values.shape
    if channels == 4 and np.ptp(values[..., 3]):
        raise UserError(
            "The last of an image's four channels varies, so it may be a colour, as in a flipped BGRA frame. "
            "Give three channels: frame[..., :3] of RGBA, or frame[..., 2::-1] of BGRA."
        )
    if channels == 1:
        return Image.fromarray(values[..., 0]).convert("RGB")
    return Image.frombytes(
        "RGB", (width, height), values.data, "raw", ("BGR" if bgr else "RGB") + "X" * (channels - 3)
    )  # type: ignore[arg-type]


def _as_bytes(pixels: np.ndarray) -> np.ndarray:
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
    return pixels


def size_of(image: Image.Image | np.ndarray | Tensor) -> tuple[int, int]:
    """(W, H), of pixels whose channels come last."""
    return image.size if isinstance(image, Image.Image) else (image.shape[1], image.shape[0])


def crops_of(
    frame: Images, boxes: ArrayLike | Tensor, *, bgr: bool, mark: bool
) -> tuple[list[Image.Image], np.ndarray]:
    """The crops of the boxes that cover some of `frame`, and which those are [N]. Without `mark`, all must.

    Only the crops are converted, since a large frame would take longer than the model does.
    """
    rows = _box_rows(boxes)
    whole = _channels_last(frame) if isinstance(frame, np.ndarray | Tensor) else as_image(frame)
    width, height = size_of(whole)
    corners, empty = clipped(rows, width, height)
    if empty.any() and not mark:
        raise UserError(
            f"Box {empty.argmax()}, {rows[empty.argmax()].tolist()}, covers no part of a frame {width} wide "
            f"and {height} high. Boxes are x1, y1, x2, y2 in pixels: drop those that are empty or wholly "
            "outside, "
            'or pass empty="mark".'
        )
    if not empty.all() and np.abs(rows[~empty]).max() < 1.5:
        raise UserError("The boxes look like fractions of the frame. Multiply them by its width and height.")
    return [
        whole.crop((x1, y1, x2, y2))
        if isinstance(whole, Image.Image)
        else _from_pixels(whole[y1:y2, x1:x2], bgr)
        for x1, y1, x2, y2 in corners[~empty].tolist()
    ], ~empty


def _box_rows(boxes: ArrayLike | Tensor) -> np.ndarray:
    """Rows [N, 4] of x1, y1, x2, y2, without any confidence and class that followed."""
    form = (
        "Boxes must be rows of x1, y1, x2, y2, with at most a confidence from 0 to 1 and a class after "
        "them. Give those four columns alone."
    )
    try:
        rows = np.array(boxes.tolist() if isinstance(boxes, Tensor) else boxes, float, ndmin=2)
    except (ValueError, TypeError) as error:
        raise UserError(form) from error
    if rows.size == 0:
        return np.empty((0, 4))
    detections = rows.shape[1] in (5, 6) and ((rows[:, 4] >= 0) & (rows[:, 4] <= 1)).all()
    if rows.ndim != 2 or not (rows.shape[1] == 4 or detections):
        raise UserError(f"{form} These have the shape {rows.shape}.")
    return rows[:, :4]


def images_in(folder: str | Path) -> list[Path]:
    """The photos in and below `folder`, of which there must be some."""
    return [*filter(is_photo, pictures_in(folder))]


def pictures_in(folder: str | Path, away: list[Path] | None = None) -> list[Path]:
    """`images_in` with our own drawings, which it takes opening a file to tell. `away` is `list_images`'s."""
    if any(map(is_photo, paths := list_images(Path(folder).expanduser(), away=away))):
        return paths
    raise UserError(f"{folder} holds no {FORMAT_NAMES} images. Check the path.")


def image_files(paths: Iterable[str | Path]) -> list[Path]:
    """These files, with each folder replaced by its images."""
    given = (Path(path).expanduser() for path in paths)
    return [file for path in given for file in (images_in(path) if path.is_dir() else [path])]
