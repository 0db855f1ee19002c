"""Exact nearest neighbours, in memory that does not grow with the gallery."""

import numpy as np
import torch
from torch import Tensor

from .distance import fill_distances, full_precision
from .inputs import Array, as_features, check_count, check_finite

_QUERY_ROWS = 1024
_BLOCK = 1 << 24  # distances held at a time
_GROUP = 16
_FEW = range(2, 65)  # queries
_CACHED_ROWS = 1024  # of the gallery at a time, so that their products stay in cache


def nearest(query: Array, gallery: Array, k: int, metric: str = "euclidean") -> tuple[np.ndarray, np.ndarray]:
    """Return the distances [Q, k] and indices [Q, k] of each query's neighbours, nearest first.

    `k` is cut to the gallery's size. Equally near results are listed in gallery order.
    """
    check_count(k, "k")
    query, gallery = as_features(query, gallery)
    rows = max(1, min(_QUERY_ROWS, len(query)))
    columns = max(k, _BLOCK // rows)
    buffer = query.new_empty(rows * min(columns, len(gallery)))
    results = []
    for block in query.split(rows):
        best = block.new_empty(len(block), 0)
        indices = best.long()
        for number, tile in enumerate(gallery.split(columns)):
            out = buffer[: len(block) * len(tile)].view(len(block), len(tile))
            values, found = _nearest_in_tile(out, block, tile, k, metric)
            best, kept = smallest(torch.cat([best, values], 1), k)
            indices = torch.cat([indices, found + number * columns], 1).gather(1, kept)
        indices, order = indices.sort()
        best, order = best.gather(1, order).sort(stable=True)
        results.append((best, indices.gather(1, order)))
    distances, neighbours = (torch.cat(parts).cpu().numpy() for parts in zip(*results))
    return distances, neighbours


def _nearest_in_tile(out: Tensor, query: Tensor, tile: Tensor, k: int, metric: str) -> tuple[Tensor, Tensor]:
    """A search by inner product is all matrix product.

    On a CPU numpy's is quick, and for a few queries oneDNN's.
    """
    if not (metric == "dot" and out.is_cpu and tile.dtype == torch.float32):
        return smallest(fill_distances(out, query, tile, metric), k)
    check_finite(query.square().sum(1), "features")
    if len(query) not in _FEW or not len(tile) or not torch.backends.mkldnn.is_available():
        with np.errstate(all="ignore"):
            np.matmul(-query.numpy(), tile.numpy().T, out=out.numpy())
    else:
        out = out.view(len(tile), len(query))
        with full_precision():
            negated = torch.ops.mkldnn._reorder_linear_weight(-query.contiguous(), _CACHED_ROWS)
            for rows, products in zip(tile.split(_CACHED_ROWS), out.split(_CACHED_ROWS)):
                products.copy_(
                    torch.ops.mkldnn._linear_pointwise(rows.contiguous(), negated, None, "none", [], "")
                )
        out = out.T
    check_finite(out[:1], "features")  # one query's products are finite only if the gallery is
    values, found = smallest(out, k)
    return 1 + values, found


def smallest(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return up to `k` least values of each row of [B, N], ascending, and their columns.

    They lie in the k groups of columns with the least minima, and minima cost far less than `topk`.
    """
    rows, width = values.shape
    groups = width // _GROUP
    if groups < 4 * k:
        return values.topk(min(k, width), largest=False)
    grouped = groups * _GROUP
    minima = values[:, :grouped].unflatten(1, (_GROUP, groups)).amin(1)
    members = smallest(minima, k)[1][:, :, None] + torch.arange(0, grouped, groups, device=values.device)
    left_over = torch.arange(grouped, width, device=values.device).expand(rows, -1)
    columns = torch.cat([members.flatten(1), left_over], 1)
    least, kept = values.gather(1, columns).topk(k, largest=False)
    return least, columns.gather(1, kept)
