"""How similar the best match of somebody who is not in a gallery would be, from that gallery alone."""

import numpy as np

from ..errors import UserError
from .clustering import SAME_PERSON, centred, cluster

REJECTED = 0.87  # the share of strangers to turn away; more would cost as many people who are there
LEAST_PEOPLE = 4
PROBES, BACKGROUND = 500, 2000
RUNNERS_UP = 2, 10  # a quarter of the people, within these bounds


class Strangers:
    """Some gallery images stand in for strangers: each is searched for without its own person's cluster.

    Scores are measured from a query's runners-up to 1, since another camera lowers all of its similarities,
    and common clothes raise them.
    """

    def __init__(self, gallery: np.ndarray) -> None:
        labels = cluster(centred(gallery), SAME_PERSON)
        if labels.max() + 1 < LEAST_PEOPLE:
            raise UserError(
                f"The gallery seems to show fewer than {LEAST_PEOPLE} people, too few to learn how strangers "
                "score. Give the threshold as a number."
            )
        order = np.random.default_rng(0).permutation(len(gallery))
        firsts = order[np.sort(np.unique(labels[order], return_index=True)[1])[:LEAST_PEOPLE]]
        rows = np.union1d(order[:BACKGROUND], firsts)
        rows = rows[labels[rows].argsort(kind="stable")]
        self.background = gallery[rows]
        people, self.starts = np.unique(labels[rows], return_index=True)

        shares = []
        for probes in np.array_split(order[:PROBES], 1 + min(len(order), PROBES) // 64):
            own = labels[probes, None]
            best = np.where(own == labels, -1, gallery[probes] @ gallery.T).max(axis=1)
            floors = self._floors(gallery[probes], own == people)
            shares.append((best - floors) / (1 - floors).clip(min=1e-6))
        self.level = float(np.quantile(np.concatenate(shares), REJECTED))

    def _floors(self, queries: np.ndarray, left_out: np.ndarray | bool = False) -> np.ndarray:
        """Each query's mean similarity with the people who follow its best in the background."""
        by_person = np.maximum.reduceat(queries @ self.background.T, self.starts, axis=1)
        count = np.clip(len(self.starts) // 4, *RUNNERS_UP)
        return np.sort(np.where(left_out, -1, by_person), axis=1)[:, -1 - count : -1].mean(axis=1)

    def thresholds(self, queries: np.ndarray) -> np.ndarray:
        """For unit features [Q, D], the least cosine similarity [Q] that counts as a match."""
        floors = np.concatenate([*map(self._floors, np.array_split(queries, 1 + len(queries) // 4096))])
        return floors + self.level * (1 - floors)
