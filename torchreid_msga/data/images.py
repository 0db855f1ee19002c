"""Finding image files, and turning whatever users saved into upright 8-bit RGB."""

import os
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from ..errors import UserError

MAX_PIXELS = 64_000_000
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
FORMAT_NAMES = "JPEG, PNG, TIFF, BMP or WebP"
EXTENSIONS = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp")
_SYSTEM_FOLDERS = {
    "__macosx",
    "@eadir",
    "#recycle",
    "$recycle.bin",
    "system volume information",
    "lost+found",
}


def read_image(path: str | Path, *, draft: bool = False) -> Image.Image:
    """Decode a file to upright RGB. One of over `MAX_PIXELS` is refused from its header.

    With `draft` a JPEG comes at an eighth of its size, which is quicker and still reads all of it.
    """
    try:
        with open(path, "rb") as file:  # noqa: PTH123 - building a Path costs time on the hot path
            image = Image.open(file, formats=FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if draft:
                image.draft(None, (1, 1))
            return to_rgb(image)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        problem = f"it has more than {MAX_PIXELS:,} pixels. Crop it or scale it down"
    except UnidentifiedImageError:
        problem = f"it is not a {FORMAT_NAMES} image. Convert, replace or remove it"
    except (OSError, ValueError, SyntaxError, EOFError, TypeError) as error:  # Pillow's decoders raise all
        problem = f"{getattr(error, 'strerror', None) or error}. Replace or remove it"
    raise UserError(f"Cannot read image {path}: {problem}.")


def to_rgb(image: Image.Image) -> Image.Image:
    """Apply the EXIF rotation and convert to 8-bit RGB. Alpha is dropped, as torchreid drops it."""
    image.load()
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode == "RGB":
        return image
    if image.mode[0] in "IF":  # Pillow's own conversion clips these at 255
        values = np.asarray(image)
        if image.mode == "F" or values.min() < 0 or values.max() > 0xFFFF:
            raise UserError("32-bit pixels have no set range; save the image with 8 or 16 bits")
        image = Image.fromarray((values >> 8).astype(np.uint8))
    elif image.mode == "P":
        image = image.convert("RGBA")  # a palette with transparency warns on its way to RGB
    return image.convert("RGB")


def resize_to_bytes(image: Image.Image, height: int, width: int) -> torch.Tensor:
    """Resize an RGB image as torchreid's test transform does. Returns uint8 [3, height, width]."""
    if image.size != (width, height):
        image = image.resize((width, height), Image.Resampling.BILINEAR)
    return torch.from_numpy(np.asarray(image).transpose(2, 0, 1).copy())


def is_stray(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or left by an operating system or a NAS."""
    return name.startswith((".", "~$")) or name.lower() in _SYSTEM_FOLDERS


def list_folder(folder: str | Path) -> list[os.DirEntry[str]]:
    """What `folder` holds, by name, without stray files."""
    try:
        with os.scandir(folder) as entries:
            return sorted((entry for entry in entries if not is_stray(entry.name)), key=lambda e: e.name)
    except OSError as error:
        raise UserError(f"Cannot list the folder {folder}: {error.strerror}. Check the path.") from error


def list_images(
    folder: str | Path, recursive: bool = True, extensions: tuple[str, ...] = EXTENSIONS
) -> list[Path]:
    """The image files in `folder`, sorted. Links to folders are followed, but not round a loop."""

    def walk(here: Path, above: frozenset[Path]) -> Iterator[Path]:
        real = here.resolve()
        if real in above:
            return
        for entry in list_folder(here):
            if entry.is_dir():
                if recursive:
                    yield from walk(here / entry.name, above | {real})
            elif entry.name.lower().endswith(extensions):
                yield here / entry.name

    return list(walk(Path(folder), frozenset()))


def unreadable(paths: Iterable[str | Path]) -> list[str]:
    """Decode every file once, and return a message for each that `read_image` refuses."""

    def problems(chunk: list[str | Path]) -> list[str]:
        found = []
        for path in chunk:
            try:
                read_image(path, draft=True)
            except UserError as error:
                found.append(str(error))
        return found

    unique = list(dict.fromkeys(paths))
    chunks = (unique[start : start + 64] for start in range(0, len(unique), 64))
    with warnings.catch_warnings(), ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # ours is the lower limit
        return [message for found in pool.map(problems, chunks) for message in found]
