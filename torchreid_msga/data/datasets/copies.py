"""Telling when two files show the same picture, or nearly."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image
from scipy.sparse.csgraph import connected_components

from ...errors import UserError
from ...files import open_file
from ..images import read_image
from .listing import LabelledImage

THUMBNAIL = (8, 16)
NEAR = 0.9  # thumbnails of a track's neighbouring crops correlate about 0.96, and of two cameras' under 0.85


def short_hash(data: bytes) -> int:
    return int.from_bytes(hashlib.sha256(data).digest()[:8], "little", signed=True)


def content_hash(path: str) -> int:
    try:
        with open_file(path) as file:
            return short_hash(file.read())
    except OSError as error:
        raise UserError(f"Cannot read image {path}: {error.strerror}. Replace or remove it.") from error


def _thumbnail(path: str) -> np.ndarray:
    """Centred and of unit length. A blank or unreadable image is like no other."""
    try:
        pixels = np.asarray(read_image(path).resize(THUMBNAIL, Image.Resampling.BOX), np.float32)
    except UserError:  # the check of all images names it
        pixels = np.zeros((*THUMBNAIL[::-1], 3), np.float32)
    centred = (pixels - pixels.mean(axis=(0, 1))).ravel()
    return centred / max(float(np.linalg.norm(centred)), 1.0)


def copy_groups(
    first: Iterable[LabelledImage], second: Iterable[LabelledImage], *, near: bool = False
) -> dict[str, int]:
    """Number the pictures that both sides hold under one identity, byte for byte or, if `near`, nearly."""
    sides: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, images in enumerate((first, second)):
        for image in images:
            sides[image.identity][side].append(image.path)
    groups: dict[str, int] = {}
    for left, right in filter(all, sides.values()):
        alike: Any = np.equal.outer(*([content_hash(path) for path in paths] for paths in (left, right)))
        if near:
            alike |= np.stack([*map(_thumbnail, left)]) @ np.stack([*map(_thumbnail, right)]).T >= NEAR
        if alike.any():
            _, of_left = connected_components(alike.astype(np.float32) @ alike.T, directed=False)
            start = 1 + max(groups.values(), default=-1)
            groups |= {path: start + int(g) for path, g, has in zip(left, of_left, alike.any(1)) if has}
            of_right = of_left[alike.argmax(0)]
            groups |= {path: start + int(g) for path, g, has in zip(right, of_right, alike.any(0)) if has}
    return groups
