"""The frames of a video or of a folder, one at a time."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ..data.datasets.listing import some
from ..data.images import read_image
from ..data.mot import frame_files
from ..errors import UserError

Frame = Image.Image | np.ndarray  # an array is BGR


def read_frames(source: Path, wanted: Sequence[int], tracked: Sequence[int]) -> Iterator[Frame]:
    """The `wanted` frames, which rise and count from 1. The source must have all the `tracked` ones."""
    if source.is_dir():
        files = frame_files(folder := source / "img1" if (source / "img1").is_dir() else source)
        if missing := [number for number in tracked if number not in files]:
            raise UserError(
                f"{folder} lacks the frames {some(missing)}, which the tracks have. Give the frames that "
                "were tracked."
            )
        return (read_image(files[number]) for number in wanted)
    if not source.is_file():
        raise UserError(f"No video or folder of frames at {source}. Check the path.")
    return _from_video(source, set(wanted), max(tracked))


def _from_video(path: Path, wanted: set[int], last: int) -> Iterator[np.ndarray]:
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # our message says what FFmpeg's would
    video = cv2.VideoCapture(str(path.absolute()))
    try:
        if not video.isOpened():
            raise UserError(f"Cannot open {path} as a video. Convert it, or give a folder of its frames.")
        for number in range(1, last + 1):
            read, frame = video.read() if number in wanted else (video.grab(), None)
            if not read:
                raise UserError(
                    f"{path} ends after {number - 1:,} frames, but the tracks go on to frame {last:,}. "
                    "Give the whole video that was tracked."
                )
            if frame is not None:
                yield frame
    finally:
        video.release()
