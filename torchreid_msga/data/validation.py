"""The paper's 9:1 validation split: whole identities, held out and scored with occluded queries."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .samples import Occlusion, Sample

QUERIES_PER_IDENTITY = 8
HIDDEN_SHARE = (0.3, 0.55)
HIDDEN_SIDES = {"bottom": 0.5, "left": 0.2, "right": 0.2, "top": 0.1}


@dataclass(frozen=True)
class Validation:
    query: list[Sample]
    occlusions: list[Occlusion]
    gallery: list[Sample]


def hold_out(
    samples: Sequence[Sample], share: float, seed: int, must_keep: int
) -> tuple[list[Sample], Validation | None]:
    """Split training samples into those to train on, renumbered from 0, and the validation set.

    There is none if fewer than two identities can be spared while `must_keep` stay for training.
    """
    people = defaultdict(list)
    for index, sample in enumerate(samples):
        people[sample.pid].append(index)
    rng = np.random.default_rng(seed)
    eligible = [pid for pid, indices in people.items() if len(indices) > 1]
    count = min(max(2, round(share * len(people))), len(eligible), len(people) - must_keep)
    if share == 0 or count < 2:
        return list(samples), None

    held = set(rng.permutation(eligible)[:count].tolist())
    labels = {pid: label for label, pid in enumerate(sorted(people.keys() - held))}
    train = [sample._replace(pid=labels[sample.pid]) for sample in samples if sample.pid in labels]
    query, gallery = [], []
    for pid in sorted(held):
        shots = [samples[index] for index in people[pid]]
        if len({shot.camid for shot in shots}) == 1:  # no other camera: leave out only the image itself
            shots = [shot._replace(camid=number) for number, shot in enumerate(shots)]
        gallery += shots
        query += [shots[index] for index in rng.permutation(len(shots))[:QUERIES_PER_IDENTITY]]
    occlusions = [
        Occlusion(
            side=str(rng.choice(list(HIDDEN_SIDES), p=list(HIDDEN_SIDES.values()))),
            share=rng.uniform(*HIDDEN_SHARE),
            cover=train[rng.integers(len(train))].path,
        )
        for _ in query
    ]
    return train, Validation(query, occlusions, gallery)
