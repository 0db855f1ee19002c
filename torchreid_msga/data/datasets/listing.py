"""What a reader finds on disk: images with the user's own labels, not yet numbered."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

SPLITS = ("train", "query", "gallery")
JUNK = "-1"  # Market-1501's identity for boxes that count neither as right nor as wrong


class Sample(NamedTuple):
    path: str
    identity: str
    camera: str | None = None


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
    """

    samples: dict[str, list[Sample]]
    sources: dict[str, str]
    notes: list[str] = field(default_factory=list)
    cameras: list[str] | None = None
    numbered: bool = False
    distractors: Collection[str] = ()
    domain: str | None = None
    shared: list[str] = field(default_factory=list)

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


def some(items: Collection[object], limit: int = 5) -> str:
    """The first few items, for a message."""
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, islice(items, limit))) + more
