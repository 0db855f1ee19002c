"""How far a score would move with other people."""

import numpy as np
from numpy.typing import ArrayLike

DRAWS = 2000


def interval(values: ArrayLike, pids: ArrayLike) -> tuple[float, float]:
    """The 95% interval of the mean of `values` [Q], each from 0 to 1 or NaN, over the identities `pids` [Q].

    It is a seeded Bayesian bootstrap with half an identity at 0 and half at 1 added. For one hit or miss
    per identity that is Jeffreys's interval, so a perfect score on a few people does not look certain.
    """
    scores = np.asarray(values, float)
    scored = ~np.isnan(scores)
    _, person = np.unique(np.asarray(pids)[scored], return_inverse=True)
    sums, counts = np.bincount(person, scores[scored]), np.bincount(person).astype(float)
    shapes = np.r_[np.ones(len(counts)), 0.5, 0.5]
    sums, counts = np.r_[sums, 0, counts.mean()], np.r_[counts, counts.mean(), counts.mean()]
    rng = np.random.default_rng(0)
    means = [(weights := rng.standard_gamma(shapes)) @ sums / (weights @ counts) for _ in range(DRAWS)]
    low, high = np.quantile(means, [0.025, 0.975])
    mean = scores[scored].mean()
    return float(min(low, mean)), float(max(high, mean))
