"""MOTChallenge sequences as a data set."""

from pathlib import Path

import numpy as np

from ...errors import UserError
from ..images import list_folder
from ..mot import MotRows, frame_files, read_mot
from .listing import LabelledImage, some
from .queries import HIDDEN

FRAME_STEP, LEAST_HEIGHT = 8, 80
APART = 30  # frames; a nearer crop of the query's person is no match
WITH_VISIBILITY = 9  # columns, since MOT16. MOT15 has 10, and ends in world coordinates


def find_sequences(root: Path) -> list[Path]:
    """`root` if it is a sequence, or else the sequences in it."""
    folders = [root] if (root / "img1").is_dir() else [Path(entry.path) for entry in list_folder(root)]
    return [folder for folder in folders if (folder / "img1").is_dir()]


def read_sequences(folders: list[Path], notes: list[str]) -> list[LabelledImage]:
    """Pedestrians of `LEAST_HEIGHT` pixels or more, in every `FRAME_STEP`th frame, as boxes."""
    tables = {folder: read_mot(folder / "gt" / "gt.txt") for folder in folders}
    rated = {folder: rows for folder, rows in tables.items() if rows.values.shape[1] == WITH_VISIBILITY}
    if rated and len(rated) < len(tables):
        others = [folder.name for folder in tables if folder not in rated]
        notes.append(
            f"not read, as the other sequences have a visibility column and these do not: {some(others)}"
        )
    return [image for folder, rows in (rated or tables).items() for image in _read(folder, rows)]


def _read(folder: Path, rows: MotRows) -> list[LabelledImage]:
    values, files = rows.values, frame_files(folder / "img1")
    rated = values.shape[1] == WITH_VISIBILITY
    keep = (rows.frames % FRAME_STEP == 0) & (values[:, 5] >= LEAST_HEIGHT) & (values[:, 6:7] != 0).all(1)
    if rated:
        keep &= (values[:, 7] == 1) & (values[:, 8] >= HIDDEN[0])
    if missing := np.setdiff1d(rows.frames[keep], list(files)).tolist():
        raise UserError(
            f"{folder / 'img1'} lacks the frames {some(missing)}, which gt.txt has. Restore them."
        )
    return [
        LabelledImage(
            str(files[frame]),
            f"{folder.name}/{pid}",
            box=tuple(box),
            moment=frame / APART,
            visibility=last if rated else None,
        )
        for frame, pid, box, last in zip(
            *(x[keep].tolist() for x in (rows.frames, rows.ids, rows.boxes, values[:, -1]))
        )
    ]
