"""Labels in Market-style file names: `0001_c2s1_000301_00.jpg` is identity 0001 from camera 2."""

import re
import unicodedata
from collections.abc import Callable
from pathlib import Path

from ...errors import UserError
from .listing import LabelledImage, some

_CAMERA = r"c(?:am)?0*([0-9]{1,4})(?:s[0-9]+)?(?![a-z0-9])"
_LABELS = re.compile(rf"(.+?)_{_CAMERA}", re.IGNORECASE)
_CAMERA_ONLY = re.compile(rf"(?:^|_){_CAMERA}", re.IGNORECASE)
MARKET_NAME = re.compile(r"[-0-9]+_c[0-9]s[0-9]_")
DUKE_NAME = re.compile(r"[0-9]+_c[0-9]_f[0-9]{7}")


def label(text: str) -> str:
    """One spelling for a name: macOS stores an accent apart from its letter, other systems do not."""
    return unicodedata.normalize("NFC", text.strip())


def market_style(path: Path) -> LabelledImage | None:
    match = _LABELS.match(path.name)
    return LabelledImage(str(path), label(match[1]), f"c{match[2]}") if match else None


def camera_in(name: str) -> str | None:
    match = _CAMERA_ONLY.search(name)
    return f"c{match[1]}" if match else None


def parse_all(
    folder: Path, paths: list[Path], parse: Callable[[Path], LabelledImage | None], expected: str
) -> list[LabelledImage]:
    """Label every file by its name. A name that `parse` does not know is an error, never skipped."""
    samples = [parse(path) for path in paths]
    odd = [path.name for path, sample in zip(paths, samples) if sample is None]
    if odd:
        raise UserError(
            f"{len(odd):,} of the {len(paths):,} images in {folder} are not named {expected}: "
            f"{some(odd, 3)}. If they belong to another data set, move them out; otherwise rename them."
        )
    return [sample for sample in samples if sample]
