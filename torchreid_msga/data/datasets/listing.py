"""What a reader finds on disk: images with the user's own labels, not yet numbered."""

import hashlib
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

SPLITS = ("train", "query", "gallery")
JUNK = "-1"  # Market-1501's identity for boxes that count neither as right nor as wrong


class LabelledImage(NamedTuple):
    """An image file, or a `box` (x1, y1, x2, y2) in one.

    `moment` is as in `Sample`; `visibility` is a share.
    """

    path: str
    identity: str
    camera: str | None = None
    box: tuple[float, ...] | None = None
    moment: float | None = None
    visibility: float | None = None


@dataclass
class Listing:
    """A reader's result.

    Attributes:
        samples: by split; a split that is absent is empty.
        sources: by split, where the reader looked, to finish "No query images ...".
        cameras: the set's cameras in order, where that is fixed rather than found.
        numbered: identities are integers, which test records keep.
        distractors: gallery identities that are no single person, and are never trained on.
        domain: whose cameras these are, where the data set's name does not say.
        shared: identities that are both trained and tested on.
        place: the folder or file of an own set.
        near_copies: whether to ignore near-copies of a query, which a published protocol does not.
    """

    samples: dict[str, list[LabelledImage]]
    sources: dict[str, str]
    notes: list[str] = field(default_factory=list)
    cameras: list[str] | None = None
    numbered: bool = False
    distractors: Collection[str] = ()
    domain: str | None = None
    shared: list[str] = field(default_factory=list)
    place: Path | None = None
    near_copies: bool = False

    def __post_init__(self) -> None:
        """Put each split in an order that owes nothing to file system, file format or row order."""
        found = self.samples
        self.samples = {}
        for split in SPLITS:
            samples = found.get(split, [])
            rank = ranks({sample.identity for sample in samples})
            self.samples[split] = sorted(samples, key=lambda s: (rank[s.identity], _stem(s.path), s.path))

    def identities(self, *splits: str) -> set[str]:
        return {sample.identity for split in splits for sample in self.samples[split]}


def _stem(path: str) -> str:
    return path.rpartition(os.sep)[2].rpartition(".")[0]


def natural(name: str) -> tuple[list[int | str], str]:
    """A sort key that puts 2 before 10, so that padding with zeros changes no order."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name


def ranks(names: Collection[str]) -> dict[str, int]:
    """Number names from 0 in natural order."""
    return {name: i for i, name in enumerate(sorted(names, key=natural))}


def plain(name: str) -> str:
    """A name without what typing or a spreadsheet may change: case and leading zeros."""
    return (name.lstrip("0") or "0") if name.isdigit() else name.casefold()


def stable_draw(seed: int, name: str) -> float:
    """A number in [0, 1) that depends on nothing else, so that more data changes no earlier draw."""
    digest = hashlib.sha256(f"{seed}/{name}".encode(errors="surrogateescape")).digest()
    return int.from_bytes(digest[:6], "big") / 2**48


def some(items: Collection[object], limit: int = 5) -> str:
    """The first few items, for a message."""
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, islice(items, limit))) + more
