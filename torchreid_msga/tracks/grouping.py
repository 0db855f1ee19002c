"""Sorting a folder of unlabelled crops into people."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import UserError
from ..inference import Extractor
from ..inference.inputs import images_in
from ..metrics.clustering import SAME_PERSON, centred, cluster
from .sampling import runs

LEAST_IMAGES = 2


@dataclass(frozen=True)
class Groups:
    """`people` lists each group's images, the largest group and its most typical image first.

    `alone` are the rest.
    """

    people: list[list[Path]]
    alone: list[Path]


def group_images(extractor: Extractor, folder: str | Path, threshold: float = SAME_PERSON) -> Groups:
    """Cluster the images in and below `folder`. A higher `threshold` gives more and purer groups."""
    if not 0 < threshold < 1:
        raise UserError(f"--threshold lies between 0 and 1, not at {threshold}.")
    paths = images_in(folder)
    features = np.empty((len(paths), extractor.dim), np.float32)
    for rows, some in extractor.batches(paths):
        features[rows] = some
    people, alone = [], []
    for members in sorted(runs(cluster(centred(features, in_place=True), threshold)), key=len, reverse=True):
        own = features[members]
        ranked = [paths[member] for member in members[np.argsort(-own @ own.mean(axis=0), kind="stable")]]
        if len(members) >= LEAST_IMAGES:
            people.append(ranked)
        else:
            alone += ranked
    return Groups(people, alone)
