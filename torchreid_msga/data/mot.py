"""MOTChallenge's text format, and its folders of frames."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import UserError
from ..files import open_file
from .images import list_images


class MotRows(NamedTuple):
    """A file's rows: frame, id, left, top, width, height and whatever follows. Pixels count from 1."""

    values: np.ndarray  # [N, 6 or more]
    lines: list[str]  # as they were written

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


def read_mot(path: Path) -> MotRows:
    """Any row that is not such a row is an error."""
    try:
        with open_file(path) as file:
            text = file.read().decode("utf-8-sig")
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8 text")
        raise UserError(f"Cannot read {path}: {cause}. Give a MOTChallenge text file.") from error
    numbered = [
        (n, line) for n, raw in enumerate(text.splitlines(), 1) if (line := raw.strip().rstrip(",").strip())
    ]
    if not numbered:
        raise UserError(f"{path} has no rows. Give a MOTChallenge text file.")
    values = np.empty((len(numbered), max(6, len(_cells(numbered[0][1])))))

    def refuse(row: int, why: str) -> UserError:
        return UserError(
            f"{path}, line {numbered[row][0]}: {why}. Each row must be frame, id, left, top, width, height, "
            "... with commas between them and no header."
        )

    for row, (_, line) in enumerate(numbered):
        if len(cells := _cells(line)) != values.shape[1]:
            raise refuse(row, f"it has {len(cells)} values, not {values.shape[1]}")
        try:
            values[row] = cells
        except ValueError:
            raise refuse(row, "not every value is a number") from None
    labels = np.nan_to_num(values[:, :2], nan=0.5, posinf=0.5, neginf=0.5)
    for wrong, why in (
        (~np.isfinite(values[:, 2:6]).all(1) | (values[:, 4:6] < 0).any(1), "its box has no valid size"),
        (((labels % 1 != 0) | (abs(labels) > 2**53)).any(1), "frame and id must be whole numbers"),
        (labels[:, 0] < 1, "frames count from 1"),
    ):
        if wrong.any():
            raise refuse(int(wrong.argmax()), why)
    return MotRows(values, [line for _, line in numbered])


def _cells(line: str) -> list[str]:
    return line.split("," if "," in line else None)


def frame_files(folder: Path) -> dict[int, Path]:
    """A folder's frames, by the last number in their names. If there is a number 0, that is frame 1."""
    files: dict[int, Path] = {}
    for path in list_images(folder, recursive=False):
        if not (numbers := re.findall("[0-9]+", path.stem)):
            raise UserError(f"{path} has no frame number in its name. Rename it or move it out.")
        if (other := files.setdefault(int(numbers[-1]), path)) != path:
            raise UserError(f"Both {other} and {path.name} could be frame {int(numbers[-1])}. Keep one.")
    return {number + (0 in files): path for number, path in files.items()}
