"""The stack of graph layers, and the exact short cut to its class token."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from .aggregation import attention
from .graph_attention import MultiScaleGraphAttention


class LinearReads:
    """Two linear questions to `layer(nodes)`, or with no layer to `nodes` [B, N, D] themselves.

    A layer ends with linear maps, so these are applied to the few answers and not to all N nodes.
    """

    def __init__(self, nodes: Tensor, layer: MultiScaleGraphAttention | None) -> None:
        self.nodes, self.layer = nodes, layer
        self.sums = [] if layer is None else layer.attend(nodes)

    def dot(self, vectors: Tensor) -> Tensor:
        """Each node's products [B, N, R] with `vectors` [R, D]."""
        products = self.nodes @ vectors.T
        if self.layer is None:
            return products
        maps = [branch.output for branch in self.layer.branches]
        updates = [F.linear(x, vectors @ m.weight, vectors @ m.bias) for x, m in zip(self.sums, maps)]
        return self.layer.fuse(products, updates)

    def first_and_means(self, weights: Tensor) -> Tensor:
        """Node 0, then the nodes' means under each row of `weights` [B, R, N], as [B, 1 + R, D]."""
        nodes, *sums = (torch.cat([x[:, :1], weights @ x], dim=1) for x in (self.nodes, *self.sums))
        return nodes if self.layer is None else self.layer.fuse(nodes, self.layer.updates(sums))


def class_token(
    last: MultiScaleGraphAttention, before: MultiScaleGraphAttention | None, nodes: Tensor
) -> Tensor:
    """`last(before(nodes))[:, 0]`, as [B, D].

    That node sees all others, so it needs no graph and one row of attention for each head. With a
    folded into W its scores are dot products, and it can take its weighted means before applying W.
    """
    reads, scales = LinearReads(nodes, before), len(last.branches)
    weights = [
        branch.project.weight.unflatten(0, (branch.heads, -1)) for branch in last.branches
    ]  # [K, C, D]
    folded = torch.cat([branch.score @ w for branch, w in zip(last.branches, weights)])  # [3K, 2, D]
    own, other = reads.dot(folded.transpose(0, 1).flatten(0, 1)).mT.chunk(2, dim=1)  # each [B, 3K, N]
    rows = reads.first_and_means(attention(own[..., :1], other).squeeze(2))
    means = rows[:, 1:].chunk(scales, dim=1)
    sums = [torch.einsum("bkd,kcd->bkc", mean, w).flatten(1).relu() for mean, w in zip(means, weights)]
    return last.fuse(rows[:, 0], last.updates(sums))


class GraphLayers(nn.Module):
    """With no layers, the model is the plain ViT baseline."""

    def __init__(self, dim: int, layers: int, heads: int, *, literal: bool, aggregation: str) -> None:
        super().__init__()
        if layers < 0:
            raise ValueError(f"layers must be 0 or more, not {layers}")
        self.layers: Any = nn.ModuleList(
            MultiScaleGraphAttention(dim, heads, literal=literal, aggregation=aggregation)
            for _ in range(layers)
        )
        self.short_cut = layers > 0 and aggregation == "dense"
        self.grad_checkpointing = False

    def _run(self, steps: list[Any], nodes: Tensor) -> Tensor:
        recompute = self.grad_checkpointing and self.training
        for step in steps:
            nodes = checkpoint(step, nodes, use_reentrant=False) if recompute else step(nodes)
        return nodes

    def forward(self, nodes: Tensor) -> Tensor:
        """Tokens [B, N, D] to the last layer's class token [B, D]."""
        if not self.short_cut:
            return self.all_nodes(nodes)[:, 0]
        layers = list(self.layers)
        before = layers[-2] if len(layers) > 1 else None
        return self._run([*layers[:-2], partial(class_token, layers[-1], before)], nodes)

    def all_nodes(self, nodes: Tensor) -> Tensor:
        """Tokens [B, N, D] to every node of the last layer [B, N, D]."""
        return self._run(list(self.layers), nodes)
