"""Sorting features into people, with no count of people given: average-linkage clustering by SciPy."""

from collections.abc import Iterator

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_array, sparray
from scipy.spatial.distance import squareform

SAME_PERSON = 0.47  # the mean cosine between two groups of `centred` features
BLOCK = 4000  # items clustered at once, in about 300 MB
ROUNDS = 6


def centred(features: np.ndarray, *, in_place: bool = False) -> np.ndarray:
    """Unit features [N, D] without what they all share: the scene, and the model's own offset.

    One threshold on their cosines then holds, roughly, across scenes and models.
    """
    moved = np.subtract(features, features.mean(axis=0), out=features if in_place else None)
    moved /= np.sqrt(np.einsum("nd,nd->n", moved, moved))[:, None].clip(min=1e-6)
    return moved


def cluster(features: np.ndarray, threshold: float, bias: sparray | None = None) -> np.ndarray:
    """Labels [N] from 0. Two groups merge while the mean inner product between them reaches `threshold`.

    `bias` [N, N], symmetric, adds to those products. More than `BLOCK` items are clustered in blocks of
    similar ones, and then the groups' means in other blocks, for some rounds.
    """
    labels, means, rng = np.arange(len(features)), features, np.random.default_rng(0)
    pairs = None if bias is None else csr_array(bias)
    for _ in range(ROUNDS):
        merged, count, whole = np.empty(len(means), int), 0, len(means) <= BLOCK
        for rows in _blocks(means, np.arange(len(means)), rng):
            found = _average_linkage(means[rows], threshold, None if pairs is None else pairs[rows][:, rows])
            merged[rows], count = count + found, count + found.max() + 1
        labels = merged[labels]
        if whole:
            break
        members = csr_array((np.float32(1 / np.bincount(labels)[labels]), (labels, np.arange(len(labels)))))
        means = members @ features
        pairs = None if bias is None else members @ bias @ members.T
    return labels


def _blocks(features: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Halve `rows` across a direction in which they spread, until each part fits."""
    if len(rows) <= BLOCK:
        yield from [rows] * bool(len(rows))
        return
    sample = features[rng.choice(rows, min(len(rows), 256))]
    sample = sample - sample.mean(axis=0)
    direction = sample.T @ (sample @ sample[0])
    order = np.concatenate(
        [features[part] @ direction for part in np.array_split(rows, len(rows) // BLOCK)]
    ).argsort()
    for half in np.array_split(rows[order], 2):
        yield from _blocks(features, half, rng)


def _average_linkage(features: np.ndarray, threshold: float, bias: csr_array | None) -> np.ndarray:
    if len(features) < 2:
        return np.zeros(len(features), int)
    distances = 2 - features @ features.T  # from 2, so that a bias leaves them positive
    if bias is not None:
        distances -= bias.astype(np.float32).toarray()
    return (
        fcluster(
            linkage(squareform(distances, checks=False).clip(min=0), "average"), 2 - threshold, "distance"
        )
        - 1
    )
