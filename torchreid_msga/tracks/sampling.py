"""Each track's clearest crops, embedded as the frames stream past and kept on disk."""

import io
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from ..data.mot import MotRows
from ..errors import UserError
from ..inference import Description, Extractor
from ..inference.inputs import crops_of, size_of
from .frames import read_frames

THUMBNAIL = (96, 192)


def runs(labels: np.ndarray) -> list[np.ndarray]:
    """The positions of each label, in order."""
    order = labels.argsort(kind="stable")
    return np.split(order, 1 + np.flatnonzero(np.diff(labels[order]))) if len(labels) else []


def uncovered(rows: MotRows) -> np.ndarray:
    """For each box, the share that the box most in its way leaves free. A box that ends lower is in front."""
    boxes, free = rows.boxes, np.empty(len(rows.values))
    for frame in runs(rows.frames):
        own = boxes[frame]
        sides = np.minimum(own[:, None, 2:], own[:, 2:]) - np.maximum(own[:, None, :2], own[:, :2])
        covered = sides.clip(min=0).prod(axis=2) * (own[:, 3] > own[:, None, 3])
        free[frame] = 1 - covered.max(axis=1) / (own[:, 2:] - own[:, :2]).prod(axis=1).clip(min=1)
    return free


def clearest(rows: MotRows, free: np.ndarray, every: int) -> np.ndarray:
    """Of each track, the clearest row in each `every` frames; sorted by frame.

    Of rows that are about as clear the earliest is taken, so that few frames need decoding.
    """
    frames, ids = rows.frames, rows.ids
    windows = (frames - 1) // every
    order = np.lexsort((frames, -np.round(5 * free), windows, ids))
    chosen = order[np.r_[True, (np.diff(ids[order]) != 0) | (np.diff(windows[order]) != 0)]]
    return chosen[frames[chosen].argsort(kind="stable")]


class Samples:
    """Crops' descriptions and thumbnails in a scratch `file`.

    `rows` says which row of the tracks each shows, and `of_row` each row's sample, or -1.
    `frame_size` is (W, H).
    """

    def __init__(
        self, file: BinaryIO, extractor: Extractor, source: Path, tracks: MotRows, chosen: np.ndarray
    ) -> None:
        self._file, self._like = file, extractor.describe([])
        self._starts: list[int] = []
        self.frame_size = 0, 0
        kept: list[int] = []
        waiting: deque[bytes] = deque()
        frames, boxes = tracks.frames, tracks.boxes

        def crops() -> Iterator[Image.Image]:
            by_frame = [chosen[run] for run in runs(frames[chosen])]
            pictures = read_frames(
                source, [int(frames[some[0]]) for some in by_frame], np.unique(frames).tolist()
            )
            for picture, some in zip(pictures, by_frame):  # in this order, the video is read to its end
                self.frame_size = size_of(picture)
                cut, valid = crops_of(picture, boxes[some], bgr=True, mark=True)
                kept.extend(some[valid].tolist())
                for crop in cut:
                    (small := crop.copy()).thumbnail(THUMBNAIL, Image.Resampling.BILINEAR)
                    small.save(jpeg := io.BytesIO(), "JPEG")
                    waiting.append(jpeg.getvalue())
                    yield crop

        for _, found in extractor.descriptions(crops(), total=len(chosen)):
            shares = np.empty((len(found), 0)) if found.part_visibility is None else found.part_visibility
            for numbers in np.hstack([found.features, shares]).astype(np.float16):
                self._starts.append(file.tell())
                file.write(numbers.tobytes() + waiting.popleft())
        self._starts.append(file.tell())
        self._size = 2 * (extractor.dim + (0 if self._like.part_visibility is None else self._like.parts))
        self.rows, self.of_row = np.array(kept, int), np.full(len(frames), -1)
        self.of_row[kept] = np.arange(len(kept))
        if 2 * len(kept) < len(chosen):
            raise UserError(
                f"Most boxes of the tracks are empty or lie outside the frames of {source}. Give frames of "
                "the size that was tracked, and boxes as left, top, width, height."
            )

    def _read(self, sample: int, offset: int, size: int) -> bytes:
        self._file.seek(self._starts[sample] + offset)
        return self._file.read(size)

    def describe(self, samples: np.ndarray) -> Description:
        data = b"".join(self._read(sample, 0, self._size) for sample in samples)
        numbers = np.frombuffer(data, np.float16).reshape(len(samples), self._size // 2).astype(np.float32)
        features, shares = np.split(numbers, [self._like.features.shape[1]], axis=1)
        return Description(
            features, shares if shares.size else None, np.ones(len(samples), bool), self._like.parts
        )

    def thumbnail(self, sample: int) -> bytes:
        """As a JPEG file's bytes."""
        return self._read(sample, self._size, self._starts[sample + 1] - self._starts[sample] - self._size)
