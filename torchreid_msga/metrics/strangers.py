"""How similar the best match of somebody who is not in a gallery would be, from that gallery alone."""

import numpy as np

from ..errors import UserError
from .clustering import SAME_PERSON, centred, cluster

REJECTED = 0.87  # the share of strangers to turn away; more would cost as many people who are there
LEAST_PEOPLE = 4
PROBES, BACKGROUND = 500, 2000


class Strangers:
    """Some gallery images stand in for strangers: each is searched for without its own person's cluster.

    Scores are measured from a query's median similarity up to 1, since another camera lowers all of them.
    """

    def __init__(self, gallery: np.ndarray) -> None:
        rng = np.random.default_rng(0)
        order = rng.permutation(len(gallery))
        self.background, probes = gallery[order[:BACKGROUND]], order[:PROBES]
        best = _best_of_others(gallery, probes)
        floors = self._floors(gallery[probes])
        self.level = float(np.quantile((best - floors) / (1 - floors).clip(min=1e-6), REJECTED))

    def _floors(self, queries: np.ndarray) -> np.ndarray:
        parts = np.array_split(queries, 1 + len(queries) // 4096)
        return np.concatenate([np.median(part @ self.background.T, axis=1) for part in parts])

    def thresholds(self, queries: np.ndarray) -> np.ndarray:
        """For unit features [Q, D], the least cosine similarity [Q] that counts as a match."""
        floors = self._floors(queries)
        return floors + self.level * (1 - floors)


def _best_of_others(gallery: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """Each probe's greatest similarity with another person."""
    labels = cluster(centred(gallery), SAME_PERSON)
    if labels.max() + 1 < LEAST_PEOPLE:
        raise UserError(
            f"The gallery seems to show fewer than {LEAST_PEOPLE} people, too few to learn how strangers "
            "score. Give the threshold as a number."
        )
    parts = np.array_split(probes, 1 + len(probes) // 64)
    return np.concatenate(
        [np.where(labels[p, None] == labels, -1, gallery[p] @ gallery.T).max(axis=1) for p in parts]
    )
