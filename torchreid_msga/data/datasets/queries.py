"""Choosing queries and gallery among the test images of a set that does not say which are which."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, TypeVar

from .listing import LabelledImage, natural, stable_draw

QUERY_SHARE = 0.2  # of an identity's images
MOST_QUERIES, MOST_GALLERY = 10, 100  # of one identity, so that none dominates the scores
HIDDEN, CLEAR = (
    (0.3, 0.7),
    0.9,
)  # the real-occlusion protocol's visibility of queries, and least of the gallery


class _HasPath(Protocol):
    @property
    def path(self) -> str: ...


T = TypeVar("T")
Shot = TypeVar("Shot", bound=_HasPath)


def evenly(items: Sequence[T], most: int) -> list[T]:
    """Up to `most` of the items, at even steps from the first to the last."""
    if len(items) <= most:
        return list(items)
    return [items[step * (len(items) - 1) // max(1, most - 1)] for step in range(most)]


def _query_count(images: int) -> int:
    return min(max(1, int(QUERY_SHARE * images)), images - 1)


def apart_in_time(shots: Sequence[Shot]) -> tuple[list[Shot], list[Shot]]:
    """One camera's images of a person as the first fifth, and the rest but for a gap of 3 in each 10.

    They may be a tracker's crops, whose neighbours are nearly alike. File names give the order.
    """
    ordered, count = sorted(shots, key=lambda shot: natural(shot.path)), _query_count(len(shots))
    return ordered[:count], ordered[count + 3 * (len(shots) // 10) :]


def pick_queries(images: list[LabelledImage], seed: int, notes: list[str]) -> dict[str, list[LabelledImage]]:
    """Split test images into "query" and "gallery", leaving each query a match where one can be had."""
    if any(image.visibility is not None for image in images):
        notes.append(
            f"real occlusion: queries are {HIDDEN[0]} to {HIDDEN[1]} visible, the gallery {CLEAR} or more"
        )
        return {
            "query": [image for image in images if HIDDEN[0] <= (image.visibility or 0) <= HIDDEN[1]],
            "gallery": [image for image in images if (image.visibility or 0) >= CLEAR],
        }
    people = defaultdict(list)
    for image in images:
        people[image.identity].append(image)
    first = min(filter(None, cameras := {image.camera for image in images}), key=natural, default=None)
    query, gallery = [], []
    for shots in people.values():
        if len({shot.camera for shot in shots}) == 1:
            some, rest = apart_in_time(shots)
        elif len(cameras) == 2 and None not in cameras:  # as VIPeR and its like are scored
            shots.sort(key=lambda shot: natural(shot.path))
            some, rest = (
                [shot for shot in shots if (shot.camera == first) == side] for side in (True, False)
            )
        else:
            shots.sort(key=lambda shot: (stable_draw(seed, Path(shot.path).stem), shot.path))
            some, rest = shots[: (count := _query_count(len(shots)))], shots[count:]
            seen_by = {shot.camera for shot in rest}
            some = [shot for shot in some if seen_by != {shot.camera}] or some
            rest = sorted(set(shots) - set(some), key=lambda shot: (shot.camera or "", shot.path))
        query += evenly(some, MOST_QUERIES)
        gallery += evenly(rest, MOST_GALLERY)
    if left_out := len(images) - len(query) - len(gallery):
        notes.append(
            f"{left_out:,} test images are left out, to keep queries and gallery apart in time, "
            f"and each identity to {MOST_QUERIES} queries and {MOST_GALLERY} gallery images"
        )
    return {"query": query, "gallery": gallery}
