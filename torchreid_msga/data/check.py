"""Looking a data set over before hours are spent on it."""

import os
from collections import defaultdict
from dataclasses import dataclass

from .datasets import Record, Splits
from .datasets.copies import content_hash
from .datasets.listing import SPLITS
from .images import unreadable
from .samples import samples_of


@dataclass(frozen=True)
class Findings:
    """What `check_splits` found. Printing it gives the report.

    Attributes:
        unreadable: a message for each file that cannot be decoded.
        unmatched: the queries that scoring leaves out, as nothing in the gallery could be right.
        copied: the test images that training holds too, byte for byte, under any identity.
    """

    splits: Splits
    unreadable: list[str]
    unmatched: list[Record]
    copied: list[str]

    @property
    def faults(self) -> list[str]:
        """What would stop a run or make its scores false."""
        counts = {
            "unreadable files": len(self.unreadable),
            "identities shared between training and test": len(self.splits.shared),
            "test images copied in training": len(self.copied),
        }
        faults = [f"{kind} ({count:,})" for kind, count in counts.items() if count]
        if bool(self.splits.query) != bool(self.splits.gallery):
            faults.append(f"an empty {'gallery' if self.splits.query else 'query'} split")
        elif self.unmatched and len(self.unmatched) == len(self.splits.query):
            faults.append("no query with a match")
        return faults

    def __str__(self) -> str:
        splits = self.splits
        lines = [f"Data set {splits.name}", f"  {'split':<8}{'identities':>12}{'images':>10}{'cameras':>10}"]
        for split in SPLITS:
            records = getattr(splits, split)
            people = {record.pid for record in records}
            cameras = {splits.camera_of(record) for record in records} - {None}
            lines.append(f"  {split:<8}{len(people):>12,}{len(records):>10,}{len(cameras):>10,}")
        lines += [f"Note: {note}" for note in splits.notes]
        for title, items in {
            "Unreadable files": self.unreadable,
            "Queries without a match": [f"{r.path} ({splits.identities[r.pid]})" for r in self.unmatched],
            "Identities shared between training and test": splits.shared,
            "Test images copied in training": self.copied,
        }.items():
            lines += [f"{title}: {len(items):,}", *(f"  {item}" for item in items)]
        return "\n".join(lines)


def check_splits(splits: Splits) -> Findings:
    """Decode every image, and look for queries without a match and for leaks into training."""
    problems = unreadable(record.path for record in splits.train + splits.query + splits.gallery)

    gallery = defaultdict(list)
    for sample in samples_of(splits, splits.gallery):
        gallery[sample.pid].append(sample)
    queries = zip(splits.query, samples_of(splits, splits.query))
    unmatched = [record for record, query in queries if not any(map(query.matches, gallery[query.pid]))]

    trained, tested = (
        {record.path: content_hash(record.path) for record in records if _can_open(record.path)}
        for records in (splits.train, splits.query + splits.gallery)
    )
    pictures = set(trained.values())
    return Findings(
        splits, problems, unmatched, [path for path, content in tested.items() if content in pictures]
    )


def _can_open(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)  # noqa: PTH113
