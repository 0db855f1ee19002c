"""Joining pieces of tracks into people, of whom none is in two places at once."""

import numpy as np
from scipy.sparse import csr_array

from ..metrics.clustering import cluster
from .sampling import runs


def people_of(
    features: np.ndarray,
    tracks: np.ndarray,
    piece_of: np.ndarray,
    frames: np.ndarray,
    threshold: float,
    bonus: float,
) -> np.ndarray:
    """Labels [P] for pieces with unit `features` [P, D], from the `tracks` [P] with these ids.

    `piece_of` and `frames` [N] give each box's piece and frame. Pieces of one track are `bonus` more similar.
    Clustering goes by looks alone. If it also kept apart what is seen at once, a tracker's short second box
    on a person would often join first, and so bar the long pieces from each other.
    """
    at_once = _sharing(piece_of, frames)
    bias = bonus * _sharing(np.arange(len(tracks)), tracks).astype(np.float32)
    weights, people = np.sqrt(np.bincount(piece_of)), np.arange(len(tracks))
    for group in runs(cluster(features, threshold, bias)):
        if len(group) > 1:
            among = (pairs[group][:, group] for pairs in (bias, at_once))
            people[group] = group[_untangled(features[group], weights[group], threshold, *among)]
    return np.unique(people, return_inverse=True)[1]


def _sharing(pieces: np.ndarray, values: np.ndarray) -> csr_array:
    """Whether two pieces [P, P] have a value in common."""
    has = csr_array((np.ones(len(pieces), bool), (pieces, np.unique(values, return_inverse=True)[1])))
    return has @ has.T


def _untangled(
    features: np.ndarray, weights: np.ndarray, threshold: float, bias: csr_array, at_once: csr_array
) -> np.ndarray:
    """For pieces that look alike, the one [P] from which each one's person was grown.

    A person starts from the heaviest piece that is left, and takes the one that adds most to the weighted sum
    of its pairs' similarities above `threshold`, for as long as one adds to it.
    """
    seeds = np.full(len(features), -1)
    for seed in np.argsort(-weights, kind="stable"):
        if seeds[seed] >= 0:
            continue
        gains, newest = np.where(seeds < 0, 0.0, -np.inf), seed
        while True:
            seeds[newest] = seed
            similarities = features @ features[newest] + bias[[newest]].toarray()[0]
            gains += weights[newest] * weights * (similarities - threshold)
            gains[at_once[[newest]].indices] = -np.inf  # which include itself
            if gains[newest := gains.argmax()] <= 0:
                break
    return seeds
