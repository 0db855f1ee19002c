"""Cutting the boxes of a data set out of its frames, once, into a folder that goes when the process ends."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from ...errors import UserError
from ...progress import progress
from ..images import clipped, read_image
from .copies import short_hash
from .listing import LabelledImage


@cache
def _scratch() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="torchreid-msga-crops-")


def cropped(images: Sequence[LabelledImage]) -> list[LabelledImage]:
    """`images`, with the file of its crop in place of each frame and box."""
    crops, missing = [], defaultdict(list)
    for image in images:
        if image.box is not None:
            frame = Path(image.path)
            folder = Path(_scratch().name, f"{short_hash(os.fsencode(frame.parent)) % 2**64:x}")
            state = short_hash(repr([image.box, frame.name, frame.stat().st_mtime_ns]).encode()) % 2**32
            file = folder / f"{frame.stem}_{image.box[0]:.0f}_{image.box[1]:.0f}_{state:08x}.png"
            if not file.exists():
                missing[frame].append((image.box, file))
            image = image._replace(path=str(file), box=None)
        crops.append(image)
    for frame, boxes in progress(missing.items(), "Cropping", unit="frame"):
        picture = read_image(frame)
        corners, empty = clipped([box for box, _ in boxes], *picture.size)
        if empty.any():
            raise UserError(
                f"The box {boxes[empty.argmax()][0]} covers no part of {frame}, which is {picture.width} "
                f"wide and {picture.height} high. Mend or delete its row."
            )
        for box, (_, file) in zip(corners.tolist(), boxes):
            file.parent.mkdir(exist_ok=True)
            picture.crop(box).save(file, compress_level=1)
    return crops
