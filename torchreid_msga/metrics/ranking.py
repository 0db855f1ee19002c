"""CMC, mAP and mINP under the Market-1501 protocol.

All three depend only on where a query's matches rank, so no ranked list is ever built:
the rank of its i-th nearest match is i plus the number of other people that are no farther.
A tie thus counts against the match.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .distance import BLOCK_ROWS, distance_blocks
from .inputs import Array, as_features, as_matrix, check_count, check_finite
from .labels import Block, Labels, Moments, no_match_error


@dataclass(frozen=True)
class Scores:
    """Shares from 0 to 1, averaged over the queries that have a match."""

    cmc: np.ndarray  # [max_rank]; cmc[0] is Rank-1
    mAP: float
    mINP: float
    ap: np.ndarray  # [Q], NaN for a query with no match
    unmatched: int  # queries with no match
    first: np.ndarray  # [Q], the rank of each query's first match; NaN as in `ap`


def score_distances(
    distmat: Array,
    q_pids: Array,
    g_pids: Array,
    q_camids: Array,
    g_camids: Array,
    max_rank: int = 50,
    moments: Moments | None = None,
) -> Scores:
    """Score a distance matrix [Q, G]. Images of the query's person from its camera are left out."""
    distances = as_matrix(distmat, "distances")
    labels = Labels(q_pids, g_pids, q_camids, g_camids, distances.shape, distances.device, moments)
    return _score(labels.blocks(_checked_rows(distances)), max_rank)


def score_features(
    query: Array,
    gallery: Array,
    q_pids: Array,
    g_pids: Array,
    q_camids: Array,
    g_camids: Array,
    metric: str = "euclidean",
    max_rank: int = 50,
    moments: Moments | None = None,
) -> Scores:
    """Score features [Q, D] and [G, D] as `score_distances` would, holding a few rows at a time."""
    query, gallery = as_features(query, gallery)
    labels = Labels(q_pids, g_pids, q_camids, g_camids, (len(query), len(gallery)), query.device, moments)
    return _score(labels.blocks(distance_blocks(query, gallery, metric)), max_rank)


def evaluate_rank(
    distmat: Array,
    q_pids: Array,
    g_pids: Array,
    q_camids: Array,
    g_camids: Array,
    max_rank: int = 50,
    use_metric_cuhk03: bool = False,
    use_cython: bool = True,
) -> tuple[np.ndarray, float]:
    """Stand in for `torchreid.metrics.evaluate_rank`: return the CMC, cut to the gallery's size, and mAP.

    The CUHK03 metric is torchreid's own, and `use_cython` matters only to it.
    """
    distances = as_matrix(distmat, "distances")
    labels = (q_pids, g_pids, q_camids, g_camids)
    scores = score_distances(distances, *labels, max_rank)  # also refuses bad input for CUHK03
    if use_metric_cuhk03:
        from torchreid.metrics import rank

        arrays = (torch.as_tensor(values).cpu().numpy() for values in (distances.float(), *labels))
        return rank.evaluate_rank(*arrays, max_rank, use_metric_cuhk03, use_cython)
    return scores.cmc[: distances.shape[1]].astype(np.float32), scores.mAP


def _checked_rows(distances: Tensor) -> Iterator[Tensor]:
    for rows in distances.split(BLOCK_ROWS):
        rows = rows.float()
        check_finite(rows, "distances")
        yield rows


def _score(blocks: Iterable[Block], max_rank: int) -> Scores:
    check_count(max_rank, "max_rank")
    first, ap, inp = torch.cat([_score_queries(block) for block in blocks], dim=1).cpu().numpy()
    matched = ~np.isnan(ap)
    if not matched.any():
        raise no_match_error()
    hits = np.bincount(first[matched].astype(np.int64) - 1, minlength=max_rank)[:max_rank]
    return Scores(
        cmc=hits.cumsum() / matched.sum(),
        mAP=float(ap[matched].mean()),
        mINP=float(inp[matched].mean()),
        ap=ap,
        unmatched=int((~matched).sum()),
        first=np.where(matched, first, np.nan),
    )


def _score_queries(block: Block) -> Tensor:
    """Return [3, B]: each query's rank of its first match, AP (NaN if it has none) and INP."""
    matches = block.is_match.sum(1, keepdim=True)
    place = torch.arange(1, block.own.shape[1] + 1, device=matches.device)
    is_real = place <= matches
    limits = block.own.where(block.is_match, torch.inf).sort().values.where(is_real, -torch.inf)
    count = _count_by_filtering if limits.is_cpu else _count_by_sorting
    ranks = place + count(block.distances, limits) - count(block.own, limits)
    precision = (place / ranks.double()) * is_real
    inp = precision.gather(1, (matches - 1).clamp(min=0))[:, 0]
    return torch.stack([ranks[:, 0].double(), precision.sum(1) / matches[:, 0], inp])


def _count_by_sorting(values: Tensor, limits: Tensor) -> Tensor:
    """Count, row by row, the `values` [B, N] that are at most each of the `limits` [B, M]."""
    return torch.searchsorted(values.contiguous().sort().values, limits, right=True)


def _count_by_filtering(values: Tensor, limits: Tensor) -> Tensor:
    """The same for CPUs, where sorting is dear: sort only what lies within a row's last limit."""
    counts = np.empty(limits.shape, np.int64)
    for row, bounds, last, out in zip(values.numpy(), limits.numpy(), limits.amax(1).numpy(), counts):
        near = row.compress(row <= last)
        near.sort()
        out[:] = near.searchsorted(bounds, side="right")
    return torch.from_numpy(counts)
