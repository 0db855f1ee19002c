"""MOTChallenge's text format, and its folders of frames."""

import io
import re
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import UserError
from ..files import open_file
from .images import list_images


class MotRows(NamedTuple):
    """A file's rows: frame, id, left, top, width, height and whatever follows. Pixels count from 1."""

    values: np.ndarray  # [N, 6 or more]

    @property
    def frames(self) -> np.ndarray:
        return self.values[:, 0].astype(int)

    @property
    def ids(self) -> np.ndarray:
        return self.values[:, 1].astype(int)

    @property
    def boxes(self) -> np.ndarray:
        """x1, y1, x2, y2, counted from 0."""
        corner = self.values[:, 2:4] - 1
        return np.hstack([corner, corner + self.values[:, 4:6]])


def _lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The number and the cells of each line that is not blank."""
    try:
        with io.TextIOWrapper(open_file(path), "utf-8-sig") as file:
            for number, raw in enumerate(file, 1):
                if line := raw.strip().rstrip(", "):
                    yield number, line.split("," if "," in line else None)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8 text")
        raise UserError(f"Cannot read {path}: {cause}. Give a MOTChallenge text file.") from error


def read_mot(path: Path) -> MotRows:
    """Any row that is not such a row, or repeats an id within a frame, is an error."""

    def refuse(line: int, why: str) -> UserError:
        return UserError(
            f"{path}, line {line}: {why}. Each row must be frame, id, left, top, width, height, ... "
            "with commas between them and no header."
        )

    numbers, lines, width = array("d"), array("q"), 0
    for line, cells in _lines(path):
        if len(cells) != (width := width or max(6, len(cells))):
            raise refuse(line, f"it has {len(cells)} values, not {width}")
        try:
            numbers.extend(map(float, cells))
        except ValueError:
            raise refuse(line, "not every value is a number") from None
        lines.append(line)
    if not lines:
        raise UserError(f"{path} has no rows. Give a MOTChallenge text file.")
    values = np.frombuffer(numbers).reshape(-1, width)
    labels = np.nan_to_num(values[:, :2], nan=0.5, posinf=0.5, neginf=0.5)
    order, repeated = np.lexsort(labels.T), np.zeros(len(values), bool)
    repeated[order[1:]] = (labels[order[1:]] == labels[order[:-1]]).all(1)
    for wrong, why in (
        (~np.isfinite(values[:, 2:6]).all(1), "its box is not finite"),
        (((labels % 1 != 0) | (abs(labels) >= 2**31)).any(1), "frame and id must be whole numbers"),
        (labels[:, 0] < 1, "frames count from 1"),
        (labels[:, 1] < 0, "it has no id, as in a detector's output"),
        (repeated, "its id stands twice in this frame"),
    ):
        if wrong.any():
            raise refuse(lines[wrong.argmax()], why)
    return MotRows(values)


def relabelled(path: Path, ids: Iterable[int]) -> Iterator[str]:
    """The file's rows with these ids, and all else as it was written."""
    for (_, cells), new in zip(_lines(path), ids, strict=True):
        yield ",".join([cells[0], str(new), *cells[2:]]) + "\n"


def frame_files(folder: Path) -> dict[int, Path]:
    """A folder's frames, by the last number in their names. If there is a number 0, that is frame 1."""
    files: dict[int, Path] = {}
    for path in list_images(folder, recursive=False):
        if not (numbers := re.findall("[0-9]+", path.stem)):
            raise UserError(f"{path} has no frame number in its name. Rename it or move it out.")
        if (other := files.setdefault(int(numbers[-1]), path)) != path:
            raise UserError(f"Both {other} and {path.name} could be frame {int(numbers[-1])}. Keep one.")
    return {number + (0 in files): path for number, path in files.items()}
