"""The ROC of deciding "same person" by a threshold on cosine similarity."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..errors import UserError
from .distance import distance_blocks
from .inputs import Array, as_features
from .labels import Labels, Moments, no_match_error

_STEPS = 1 << 16  # thresholds per unit of similarity; a power of two, so that they are exact in fp32
_BINS = 2 * _STEPS + 1


@dataclass(frozen=True)
class Roc:
    """The curve from (0, 0) to (1, 1). A pair is accepted if its similarity is at least the threshold."""

    fpr: np.ndarray
    tpr: np.ndarray
    thresholds: np.ndarray  # falling; the first is just above 1 and accepts nothing
    auc: float

    def at_fpr(self, fpr: float) -> tuple[float, float]:
        """Return the TPR and threshold of the last point whose false positive rate is at most `fpr`."""
        if not 0 <= fpr <= 1:
            raise UserError(f"A false positive rate lies between 0 and 1, not at {fpr}.")
        point = np.searchsorted(self.fpr, fpr, side="right") - 1
        return float(self.tpr[point]), float(self.thresholds[point])


def roc(
    query: Array,
    gallery: Array,
    q_pids: Array,
    g_pids: Array,
    q_camids: Array,
    g_camids: Array,
    moments: Moments | None = None,
) -> Roc:
    """Return the ROC over all query-gallery pairs but those of one person from one camera.

    Pairs are counted into a fine histogram, so each point is exact and none of them is kept.
    """
    query, gallery = as_features(query, gallery)
    labels = Labels(q_pids, g_pids, q_camids, g_camids, (len(query), len(gallery)), query.device, moments)
    right, wrong = torch.zeros(2, _BINS, dtype=torch.int64, device=query.device)
    for block in labels.blocks(distance_blocks(query, gallery, "cosine")):
        right += _histogram(block.own[block.is_match])
        wrong += _histogram(block.distances) - _histogram(block.own[block.own.isfinite()])
    if not right.any():
        raise no_match_error()
    if not wrong.any():
        raise UserError(
            "A ROC needs pairs of different people, but all images show one. Add another identity."
        )
    counts = torch.stack([wrong, right]).cpu().numpy()
    used = np.flatnonzero(counts.any(0))
    fpr, tpr = np.pad(counts[:, used].cumsum(1), ((0, 0), (1, 0))) / counts.sum(1, keepdims=True)
    auc = float((np.diff(fpr) * (tpr[1:] + tpr[:-1])).sum() / 2)
    return Roc(fpr, tpr, 1 - np.r_[-1, used] / _STEPS, auc)


def _histogram(distances: Tensor) -> Tensor:
    """Count cosine distances by the first threshold that accepts them."""
    counts = distances.new_zeros(_BINS, dtype=torch.int64)
    for part in distances.flatten().split(1 << 22):
        counts += (part * _STEPS).ceil_().clamp_(0, _BINS - 1).int().bincount(minlength=_BINS)
    return counts


def auc(lower: np.ndarray, higher: np.ndarray) -> float:
    """The chance that one of the values `higher` exceeds one of `lower`. A tie counts half."""
    below, up_to = (np.searchsorted(np.sort(lower), higher, side) for side in ("left", "right"))  # type: ignore[call-overload]
    return float((below + up_to).mean() / (2 * len(lower)))
