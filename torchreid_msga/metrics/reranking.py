"""k-reciprocal re-ranking (Zhong et al., CVPR 2017), with torchreid's results.

An image's encoding has a few dozen non-zero entries, so the encodings are kept sparse and nothing
of size N×N exists, where N counts the queries and the gallery together.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..errors import UserError
from .distance import BLOCK_ROWS, distance_blocks, distance_matrix, paired_distances
from .inputs import Array, as_features, check_count
from .neighbours import smallest

_PAIRS = 1024  # pairs of features gathered at a time
_JACCARD_ROWS = 32  # queries compared with the gallery at a time


class _Sparse(NamedTuple):
    """The non-zero entries of a matrix, sorted by row."""

    rows: Tensor
    columns: Tensor
    values: Tensor

    def lookup(self, rows: Tensor) -> "_Sparse":
        """Return the matrix whose i-th row is this one's row `rows[i]`."""
        first = torch.searchsorted(self.rows, rows)
        count = torch.searchsorted(self.rows, rows, right=True) - first
        owner = torch.repeat_interleave(count)
        entries = torch.arange(len(owner), device=rows.device) + (first - count.cumsum(0) + count)[owner]
        return _Sparse(owner, self.columns[entries], self.values[entries])


def re_rank(
    query_features: Array,
    gallery_features: Array,
    k1: int = 20,
    k2: int = 6,
    lambda_value: float = 0.3,
    metric: str = "euclidean",
) -> np.ndarray:
    """Return the distances [Q, G] that torchreid's `re_ranking` makes of these features' distances.

    `k1` neighbours are tested for reciprocity, encodings are averaged over `k2` neighbours,
    and `lambda_value` is the weight of the original distance beside the Jaccard distance.
    """
    check_count(k1, "k1")
    check_count(k2, "k2")
    if not 0 <= lambda_value <= 1:
        raise UserError(f"lambda_value must lie between 0 and 1, not at {lambda_value}.")
    query, gallery = as_features(query_features, gallery_features)
    if not len(query) or not len(gallery):
        return distance_matrix(query, gallery, metric).cpu().numpy()
    features = torch.cat([query, gallery.to(query)])
    distances, farthest, neighbours = _survey(features, len(query), max(k1 + 1, k2), metric)
    rows, columns = _expanded_sets(neighbours, k1)
    encodings = _encode(features, rows, columns, farthest, metric)
    encodings = _average(encodings, neighbours[:, :k2])
    distances.div_(farthest[: len(query), None]).square_()
    _mix_in_jaccard(distances, encodings, 1 - lambda_value)
    return distances.cpu().numpy()


def _survey(features: Tensor, queries: int, k: int, metric: str) -> tuple[Tensor, Tensor, Tensor]:
    """Return the distances [Q, G], and each image's largest distance [N] and neighbours [N, k]."""
    distances = features.new_empty(queries, len(features) - queries)
    farthest, neighbours = [], []
    for number, block in enumerate(distance_blocks(features, features, metric)):
        start = number * BLOCK_ROWS
        kept = distances[start : start + BLOCK_ROWS]
        kept.copy_(block[: len(kept), queries:])
        farthest.append(block.amax(1))
        block.diagonal(start).fill_(-torch.inf)  # an image comes first, even among its duplicates
        neighbours.append(smallest(block, k)[1])
    scale = torch.cat(farthest)
    return distances, scale.where(scale > 0, 1), torch.cat(neighbours)


def _reciprocal(neighbours: Tensor, k: int) -> Tensor:
    """Eq. 3: return [N, k + 1], the neighbours that count the image among theirs, and -1 for the rest."""
    near = neighbours[:, : k + 1]
    images = torch.arange(len(near), device=near.device)
    mutual = [(near[near[rows]] == rows[:, None, None]).any(2) for rows in images.split(BLOCK_ROWS)]
    return near.where(torch.cat(mutual), -1)


def _expanded_sets(neighbours: Tensor, k1: int) -> tuple[Tensor, Tensor]:
    """Eq. 4: add each member's smaller set if over 2/3 of it is there. Return (image, member) pairs."""
    smaller = _reciprocal(neighbours, round(k1 / 2))
    rows, columns = [], []
    for number, sets in enumerate(_reciprocal(neighbours, k1).sort().values.split(BLOCK_ROWS)):
        offered = smaller[sets].where(sets[:, :, None] >= 0, -1)  # [B, k1 + 1, k1 / 2 + 1]
        places = torch.searchsorted(sets, offered.flatten(1)).clamp_(max=sets.shape[1] - 1)
        is_real = offered >= 0
        is_known = sets.gather(1, places).view_as(offered) == offered
        accepted = 3 * (is_real & is_known).sum(2, keepdim=True) > 2 * is_real.sum(2, keepdim=True)
        members = torch.cat([sets, offered.where(accepted & ~is_known, -1).flatten(1)], 1)
        row, slot = (members >= 0).nonzero(as_tuple=True)
        pairs = (row * len(neighbours) + members[row, slot]).unique()
        rows.append(pairs // len(neighbours) + number * BLOCK_ROWS)
        columns.append(pairs % len(neighbours))
    return torch.cat(rows), torch.cat(columns)


def _encode(features: Tensor, rows: Tensor, columns: Tensor, farthest: Tensor, metric: str) -> _Sparse:
    """Eq. 7: weigh each set's members by nearness, to a sum of 1."""
    distances = features.new_empty(len(rows))
    for out, a, b in zip(distances.split(_PAIRS), rows.split(_PAIRS), columns.split(_PAIRS)):
        out.copy_(paired_distances(features.index_select(0, a), features.index_select(0, b), metric))
    weights = (-(distances / farthest[rows]).clamp_(-1, 1).square()).exp()
    return _Sparse(rows, columns, weights / torch.zeros_like(farthest).index_add_(0, rows, weights)[rows])


def _average(encodings: _Sparse, neighbours: Tensor) -> _Sparse:
    """Eq. 11: replace each encoding by the mean over the image's `neighbours` [N, k2]."""
    images, k2 = neighbours.shape
    parts = []
    for number, block in enumerate(neighbours.split(BLOCK_ROWS)):
        found = encodings.lookup(block.contiguous().flatten())
        pairs, slots = (found.rows // k2 * images + found.columns).unique(return_inverse=True)
        means = found.values.new_zeros(len(pairs)).index_add_(0, slots, found.values / k2)
        parts.append((pairs // images + number * BLOCK_ROWS, pairs % images, means))
    return _Sparse(*map(torch.cat, zip(*parts)))


def _mix_in_jaccard(distances: Tensor, encodings: _Sparse, weight: float) -> None:
    """Eq. 10 and 12: move `distances` [Q, G] by `weight` towards the encodings' Jaccard distances."""
    queries, width = distances.shape
    rows, columns, values = (part[encodings.rows >= queries] for part in encodings)
    columns, order = columns.sort(stable=True)
    holders = _Sparse(columns, rows[order] - queries, values[order])  # the gallery's encodings, transposed
    images = torch.arange(queries, device=distances.device)
    for block, out in zip(images.split(_JACCARD_ROWS), distances.split(_JACCARD_ROWS)):
        own = encodings.lookup(block)
        shared = holders.lookup(own.columns)
        cells = (own.rows * width)[shared.rows] + shared.columns
        overlap = torch.zeros_like(out)
        overlap.view(-1).index_add_(0, cells, shared.values.minimum(own.values[shared.rows]))
        out.lerp_(1 - overlap / (2 - overlap), weight)
