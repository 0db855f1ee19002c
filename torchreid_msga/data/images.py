"""Finding image files, and turning whatever users saved into upright 8-bit RGB."""

import os
import warnings
from collections import deque
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from ..errors import UserError
from ..files import SIGNATURE, Kind, is_ours, open_file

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


def read_image(
    path: str | Path, *, at_least: tuple[int, int] | None = None, alpha: bool = False
) -> Image.Image:
    """Decode a file to upright RGB. One of over `MAX_PIXELS` is refused from its header.

    A JPEG is decoded at down to an eighth of its size, but no smaller than `at_least` (width, height).
    With `alpha` an image that has transparency comes as RGBA.
    """
    try:
        with open_file(path) as file:
            image = Image.open(file, formats=FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if at_least:
                turned = image.format == "JPEG" and image.getexif().get(
                    ExifTags.Base.Orientation, 1
                ) in range(5, 9)
                image.draft(None, (at_least[1], at_least[0]) if turned else at_least)
            if alpha and image.has_transparency_data:
                return ImageOps.exif_transpose(image).convert("RGBA")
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
    wide = any(";16" in str(tile[3]) for tile in getattr(image, "tile", ())) and image.format != "BMP"
    image.load()
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode[0] in "IF":  # Pillow's own conversion clips these at 255
        values = np.asarray(image)
        if image.mode == "F" or values.min() < 0 or values.max() > 0xFFFF:
            raise UserError("32-bit pixels have no set range; save the image with 8 or 16 bits")
        _check_bits(int(values.max()))
        image = Image.fromarray((values >> 8).astype(np.uint8))
    elif wide:  # Pillow has kept the upper bytes
        _check_bits(max(1, int(np.asarray(image.convert("RGB")).max()) << 8))
    elif image.mode == "P":
        image = image.convert("RGBA")  # a palette with transparency warns on its way to RGB
    return image if image.mode == "RGB" else image.convert("RGB")


def _check_bits(brightest: int) -> None:
    if 0 < brightest < 2**14:
        raise UserError(
            "its 16-bit pixels use 14 bits or fewer, so it is either very dark or a camera's 10- to 14-bit "
            "data; scale it to the full range, or save it with 8 bits"
        )


def clipped(boxes: ArrayLike, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows of x1, y1, x2, y2 as whole pixels inside a frame, and which of them [N] cover no part of it."""
    rows, size = np.asarray(boxes, float), np.array([width, height])
    finite = np.nan_to_num(rows)
    low, high = finite[:, :2].clip(0, size), finite[:, 2:].clip(0, size)
    empty = ~(np.isfinite(rows).all(1) & (low < high).all(1))
    low = np.minimum(np.rint(low), size - 1)
    return np.hstack([low, np.maximum(np.rint(high), low + 1)]).astype(int), empty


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
    folder: str | Path,
    recursive: bool = True,
    extensions: tuple[str, ...] = EXTENSIONS,
    away: list[Path] | None = None,
) -> list[Path]:
    """The image files in `folder`, sorted. A linked folder is read once, by preference under its own name.

    A link that leads nowhere may stand for many images. It is an error, unless a list `away` takes it,
    with each linked folder that is empty.
    """
    top = Path(folder)
    found, seen, todo = [], set(top.resolve().parents), deque([top])
    while todo:
        here = todo.popleft()
        if (real := here.resolve()) in seen:
            continue
        seen.add(real)
        entries = list_folder(here)
        if away is not None and not entries and (here.is_symlink() or os.path.ismount(here)):
            away.append(here)
        for entry in entries:
            path, link = here / entry.name, entry.is_symlink()
            if link and not os.path.exists(path) and not entry.name.lower().endswith(extensions):  # noqa: PTH110
                if away is not None:
                    away.append(path)
                elif recursive and not path.suffix:
                    raise UserError(f"The link {path} leads nowhere. Attach its disk, or remove it.")
            elif os.path.isdir(path) if link else entry.is_dir():  # noqa: PTH112 - Path's own raises on a loop
                if recursive:
                    (todo.append if link else todo.appendleft)(path)
            elif entry.name.lower().endswith(extensions):
                found.append(path)
    return sorted(found, key=lambda path: path.parts)


def _is_signed(path: Path) -> bool:
    with open_file(path) as file:
        ends = file.read(512)
        if ends.startswith(b"RIFF"):  # WebP keeps its EXIF data last
            file.seek(max(0, path.stat().st_size - 512))
            ends = file.read()
    return SIGNATURE.encode() in ends


PICTURE = Kind("a picture", _is_signed)


def is_photo(path: Path) -> bool:
    """False for the pictures that our reports and searches have drawn."""
    return not is_ours(path, PICTURE)


def check_readable(paths: Iterable[str | Path]) -> None:
    """Decode every image now, so that a bad file cannot end a run hours from now."""
    if problems := unreadable(paths):
        more = f" {len(problems) - 1} more are unreadable: `data check` lists them." if problems[1:] else ""
        raise UserError(problems[0] + more)


def unreadable(paths: Iterable[str | Path]) -> list[str]:
    """Decode every file once, and return a message for each that `read_image` refuses."""

    def problems(chunk: list[str | Path]) -> list[str]:
        found = []
        for path in chunk:
            try:
                read_image(path, at_least=(1, 1))
            except UserError as error:
                found.append(str(error))
        return found

    unique = list(dict.fromkeys(paths))
    chunks = (unique[start : start + 64] for start in range(0, len(unique), 64))
    with warnings.catch_warnings(), ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # ours is the lower limit
        return [message for found in pool.map(problems, chunks) for message in found]
