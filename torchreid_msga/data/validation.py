"""The paper's 9:1 validation split: whole identities, held out and scored with occluded queries."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .datasets.copies import copy_groups
from .datasets.listing import LabelledImage
from .datasets.queries import apart_in_time, evenly
from .samples import Occlusion, Sample

MOST_IDENTITIES, MOST_QUERIES, MOST_GALLERY = 150, 8, 24  # the last two are of each identity
HIDDEN_SHARE = (0.3, 0.55)
HIDDEN_SIDES = {"bottom": 0.5, "left": 0.2, "right": 0.2, "top": 0.1}


@dataclass(frozen=True)
class Validation:
    query: list[Sample]
    occlusions: list[Occlusion]
    gallery: list[Sample]


def hold_out(
    samples: Sequence[Sample], share: float, seed: int, must_keep: int, kept: int | None = None
) -> tuple[list[Sample], Validation | None]:
    """Split training samples into those to train on, renumbered from 0, and the validation set.

    It takes a `share` of the identities that have several images. There is none if fewer than two can be
    spared while `must_keep` stay for training. A resumed run knows how many it has `kept`.
    """
    people = defaultdict(list)
    for sample in samples:
        people[sample.pid].append(sample)
    rng = np.random.default_rng(seed)
    eligible = [pid for pid, shots in people.items() if len(shots) > 1]
    count = min(max(2, round(share * len(eligible))), MOST_IDENTITIES, len(eligible), len(people) - must_keep)
    if kept is not None:
        count = len(people) - kept
    if share == 0 or count < 2:
        return list(samples), None

    held = set(rng.permutation(eligible)[:count].tolist())
    labels = {pid: label for label, pid in enumerate(sorted(people.keys() - held))}
    train = [sample._replace(pid=labels[sample.pid]) for sample in samples if sample.pid in labels]
    query, gallery = [], []
    for pid in sorted(held)[:MOST_IDENTITIES]:
        queries, matches = _sides(people[pid], rng)
        query += queries
        gallery += matches
    if not query:
        return train, None
    occlusions = [
        Occlusion(
            side=str(rng.choice(list(HIDDEN_SIDES), p=list(HIDDEN_SIDES.values()))),
            share=rng.uniform(*HIDDEN_SHARE),
            cover=train[rng.integers(len(train))].path,
        )
        for _ in query
    ]
    return train, Validation(query, occlusions, gallery)


def _sides(shots: list[Sample], rng: np.random.Generator) -> tuple[list[Sample], list[Sample]]:
    """One identity's queries and gallery images. Every query has a match that is not its near-copy."""
    if len({shot.camid for shot in shots}) > 1:
        gallery = evenly(sorted(shots, key=lambda shot: shot.camid), MOST_GALLERY)
        return [gallery[index] for index in rng.permutation(len(gallery))[:MOST_QUERIES]], gallery
    early, late = apart_in_time(shots)
    query, gallery = evenly(early, MOST_QUERIES), evenly(late, MOST_GALLERY)
    groups = copy_groups(*([LabelledImage(s.path, "") for s in side] for side in (query, gallery)), near=True)
    query, gallery = (
        [shot._replace(camid=groups.get(shot.path, -1 - side)) for shot in some]
        for side, some in enumerate((query, gallery))
    )
    return [shot for shot in query if any(other.camid != shot.camid for other in gallery)], gallery
