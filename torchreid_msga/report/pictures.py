"""What all pictures share: colours, lettering, names and saving."""

import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import count
from pathlib import Path

from PIL import ExifTags, Image, ImageFont
from torch import Tensor

from ..data.images import PICTURE
from ..errors import UserError
from ..files import SIGNATURE, output_file

INK, MUTED, RULE = "#1c2430", "#566070", "#d8dde5"
RIGHT, WRONG = "#00795c", "#c7400a"
COLOURS = ("#1f5fbf", "#d95f02", "#00795c", "#a23b9c", "#8a6d00", "#3aa0c9", "#444444")
_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}


@cache
def font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    """matplotlib's DejaVu Sans. Pillow's own font has no accented letters."""
    from matplotlib import get_data_path

    return ImageFont.truetype(Path(get_data_path(), "fonts/ttf", f"DejaVuSans{'-Bold' * bold}.ttf"), size)


def printable(text: str) -> str:
    """One line, with accents composed (macOS stores them apart) and a mark for what has no glyph."""
    letters = unicodedata.normalize("NFC", text)
    return "".join("\ufffd" if unicodedata.category(c) in ("Cc", "Cs") else c for c in letters)


def wrap(text: str, face: ImageFont.FreeTypeFont, width: int, most: int) -> list[str]:
    """`text` as up to `most` lines of `width` pixels. The last keeps the end, where file names differ."""
    lines: list[str] = []
    rest = [printable(line) for line in text.splitlines()]
    while rest and len(lines) < most:
        line = rest.pop(0)
        if face.getlength(line) <= width:
            lines.append(line)
        elif len(lines) == most - 1:
            tails = ("…" + line[start:] for start in range(max(0, len(line) - width // 3), len(line) + 1))
            lines.append(next(tail for tail in tails if face.getlength(tail) <= width))
        else:
            cut = next(end for end in range(1, len(line) + 1) if face.getlength(line[: end + 1]) > width)
            cut = line.rfind(" ", 0, cut + 1) + 1 or cut
            lines.append(line[:cut].rstrip())
            rest.insert(0, line[cut:])
    return lines


def to_picture(pixels: Tensor) -> Image.Image:
    """An image [3, H, W] with values 0..255, for Pillow."""
    return Image.fromarray(pixels.byte().permute(1, 2, 0).cpu().numpy())


def distinct(stems: Iterable[str]) -> Iterator[str]:
    """The stems, with -2, -3, ... added where a file system would take one for an earlier one."""
    taken: set[str] = set()
    for stem in stems:
        names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        name = next(name for name in names if printable(name).casefold() not in taken)
        taken.add(printable(name).casefold())
        yield name


def save_picture(picture: Image.Image, path: str | Path) -> None:
    """Write `picture` in the format that the name ends in."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in _FORMATS:
        raise UserError(f"Cannot tell the picture format of {path}. End its name in .png, .jpg or .webp.")
    kind = _FORMATS[path.suffix.lower()]
    if max(picture.size) > (limit := {"JPEG": 65500, "WEBP": 16383}.get(kind, 2**31)):
        raise UserError(f"{path} would be over {limit} pixels long, too much for {kind}. Use .png.")
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = SIGNATURE
    with output_file(path, PICTURE) as scratch:
        picture.save(scratch, kind, quality=90, subsampling=0, exif=exif)
