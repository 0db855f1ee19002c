"""Whom a model has been trained on, so that no score rests on them unseen. It holds hashes only."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from .copies import content_hash, short_hash
from .listing import natural, plain, some
from .splits import Splits


def _hashed(text: object) -> int:
    return short_hash(os.fsencode(str(text)))


class TrainedSet(NamedTuple):
    """Hashes of where a training set lay, of its identities' names, and of its image files."""

    places: frozenset[int]
    people: frozenset[int]
    images: frozenset[int]


@dataclass(frozen=True)
class Trained:
    """A checkpoint that lists no `sets` has only its settings to go by.

    Attributes:
        folders: the name and the split_id of the `folder` set that such a checkpoint was trained on.
        combined: the sets that it was trained on with combineall.
    """

    sets: tuple[TrainedSet, ...] = ()
    folders: tuple[tuple[str, int], ...] = ()
    combined: tuple[str, ...] = ()

    @classmethod
    def of_all(cls, models: Sequence["Trained"]) -> "Trained":
        """Whom any of several models has been trained on."""
        return cls(*(sum(values, ()) for values in zip(*((m.sets, m.folders, m.combined) for m in models))))

    def plus(self, splits: Splits) -> "Trained":
        """With the training split of `splits`, its validation identities included."""
        new = TrainedSet(
            frozenset([_hashed(splits.place)]),
            frozenset(_hashed(plain(name)) for name in splits.train_identities),
            frozenset(content_hash(record.path) for record in splits.train),
        )
        return self if new in self.sets else replace(self, sets=(*self.sets, new))

    def among(self, images: Iterable[tuple[str, str]], place: Path | None = None) -> set[str]:
        """Of the identities in (path, identity) pairs, those that the model was trained on.

        One picture is proof. Given the `place` of an unsplit set, a name is too, if the set is the same: it
        lies where it did, or holds a training picture under its old name.
        """
        found: set[str] = set()
        hashes = [(content_hash(path), name) for path, name in images] if self.sets else []
        for known in self.sets:
            pictured = {name for content, name in hashes if content in known.images}
            named = {name for name in {name for _, name in hashes} if _hashed(plain(name)) in known.people}
            same = place is not None and (_hashed(place) in known.places or pictured & named)
            found |= pictured | named if same else pictured
        return found

    def leak_in(self, splits: Splits) -> str:
        """What heads the scores on `splits`, if its test people were trained on."""
        if splits.name in self.combined:
            return "the model was trained with combineall, on these very test images"
        leaked = self.among((r.path, splits.identities[r.pid]) for r in splits.query + splits.gallery)
        if splits.shared and self.among((r.path, "") for r in splits.train):
            leaked |= set(splits.shared)
        if not leaked:
            return ""
        return (
            f"the model was trained on {len(leaked):,} of the {len(splits.identities):,} test identities "
            f"({some(sorted(leaked, key=natural))}), so these scores are too high"
        )
