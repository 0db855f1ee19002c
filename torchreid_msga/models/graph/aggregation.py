"""Eq. 7 and the sum in eq. 8, in two ways with one result: a masked matrix, or an edge list.

A GAT score a·[e_i ‖ e_j] is s_i + t_j, so both take `own` (s) and `other` (t), each [B, K, N] for
K heads, with `values` (e) [B, K, N, C], and return Σ_j α_ij e_j as [B, K, N, C].
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from .adjacency import at_least_fp32

SLOPE = 0.2
CACHED_SCORES = 2**19


def edge_bias(edges: Tensor, dtype: torch.dtype) -> Tensor:
    """Edges [B, N, N] as a term [B, 1, N, N] to add to scores: 0 on an edge, -inf elsewhere."""
    return torch.where(edges[:, None], 0.0, -torch.inf).to(dtype)


def attention(own: Tensor, other: Tensor, bias: Tensor | None = None) -> Tensor:
    """Eq. 7: α [B, K, rows, N] from `own` [B, K, rows] and `other` [B, K, N]. No bias: all are joined."""
    scores = own[..., None] + other[..., None, :]
    if bias is not None:
        scores += bias
    return F.leaky_relu_(scores, SLOPE).softmax(dim=-1)


def _weighted_sum(own: Tensor, other: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    return attention(own, other, bias) @ values


def aggregate_dense(own: Tensor, other: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    """Over the whole matrix, masked by `edge_bias`.

    α is recomputed in the backward pass, not kept. A CPU takes as many images at a time as fit its cache.
    """
    inputs = own, other, values, bias
    summed: Any = _weighted_sum
    if values.requires_grad:
        summed = partial(checkpoint, summed, use_reentrant=False, preserve_rng_state=False)
    if not values.is_cpu or torch.compiler.is_compiling() or torch.jit.is_tracing():
        return summed(*inputs)
    images = max(1, CACHED_SCORES // (own.shape[1] * own.shape[2] ** 2))
    return torch.cat([summed(*part) for part in zip(*(x.split(images) for x in inputs))])


def edge_list(edges: Tensor) -> Tensor:
    """Edges [B, N, N] as pairs [2, E] (i, j) of rows in the batch's B * N nodes."""
    image, i, j = edges.nonzero(as_tuple=True)
    return torch.stack([i, j]) + image * edges.shape[1]


def aggregate_scatter(own: Tensor, other: Tensor, values: Tensor, pairs: Tensor) -> Tensor:
    """Over an `edge_list`, with torch-scatter."""
    from torch_scatter import scatter_softmax, scatter_sum

    batch, _, nodes, _ = values.shape
    own, other, values = (at_least_fp32(x).transpose(1, 2).flatten(0, 1) for x in (own, other, values))
    i, j = pairs
    alpha = scatter_softmax(F.leaky_relu(own[i] + other[j], SLOPE), i, dim=0)
    summed = scatter_sum(alpha[..., None] * values[j], i, dim=0, dim_size=batch * nodes)
    return summed.unflatten(0, (batch, nodes)).transpose(1, 2)
