"""Telling a person who walked out of the picture and came back from one who was hidden in it."""

import numpy as np

from ..data.mot import MotRows
from .sampling import runs

NEAR = 0.5  # box widths; a detector loses a person before they reach the edge
RECENT = 10  # boxes that give a person's velocity


def visits_of(rows: MotRows, piece_of: np.ndarray, people: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Labels [P] that divide the pieces' `people` [P] wherever one left the picture, of `size` (W, H).

    MOTChallenge gives a new id to whoever returns. A piece is never divided.
    """
    frames, boxes = rows.frames, rows.boxes
    visits, ends = np.empty_like(people), np.zeros(len(people), int)
    np.maximum.at(ends, piece_of, frames)
    order, count = frames.argsort(kind="stable"), 0
    for person in runs(people[piece_of[order]]):
        own = order[person]
        starts = np.zeros(len(own), int)
        for last in np.flatnonzero(np.maximum.accumulate(ends[piece_of[own]])[:-1] == frames[own[:-1]]):
            recent = own[: last + 1][-RECENT:]
            starts[last + 1] = _leaves(boxes[recent], frames[recent], frames[own[last + 1]], size)
        visits[piece_of[own]] = count + starts.cumsum()
        count += 1 + starts.sum()
    return visits


def _leaves(boxes: np.ndarray, frames: np.ndarray, frame: int, size: tuple[int, int]) -> bool:
    """Whether `boxes` end near an edge, at a pace that crosses it by `frame`."""
    first, last = (boxes[[0, -1], :2] + boxes[[0, -1], 2:]) / 2
    centre = last + (last - first) * (frame - frames[-1]) / max(frames[-1] - frames[0], 1)
    box = boxes[-1]
    near = np.r_[box[:2], size - box[2:]] < NEAR * (box[2] - box[0])  # left, top, right, bottom
    return bool((near & np.r_[centre < 0, centre > size]).any())
