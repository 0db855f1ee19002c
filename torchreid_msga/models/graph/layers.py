"""The stack of graph layers, and the exact short cut to its class token."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from ..interface import Map, Size
from .adjacency import adjacency
from .aggregation import attention
from .attention import MultiScaleGraphAttention


@dataclass(frozen=True)
class GraphOptions:
    """With no `layers` the model is the plain ViT, without channel attention.

    `literal`: eq. 8-10 as printed.
    """

    layers: int = 3
    heads: int = 8
    literal: bool = False
    aggregation: str = "dense"


class DeferredLayer:
    """Dot products with, and weighted means of, `layer(nodes)`; with no layer, of `nodes` [B, N, D].

    Both are linear, as is the layer's output map. That map is therefore applied after them, to a few rows
    and not to all N nodes.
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
    inputs, scales = DeferredLayer(nodes, before), len(last.branches)
    weights = [
        branch.project.weight.unflatten(0, (branch.heads, -1)) for branch in last.branches
    ]  # [K, C, D]
    folded = torch.cat([branch.score @ w for branch, w in zip(last.branches, weights)])  # [3K, 2, D]
    own, other = inputs.dot(folded.transpose(0, 1).flatten(0, 1)).mT.chunk(2, dim=1)  # each [B, 3K, N]
    rows = inputs.first_and_means(attention(own[..., :1], other).squeeze(2))
    means = rows[:, 1:].chunk(scales, dim=1)
    sums = [torch.einsum("bkd,kcd->bkc", mean, w).flatten(1).relu() for mean, w in zip(means, weights)]
    return last.fuse(rows[:, 0], last.updates(sums))


class GraphLayers(nn.Module):
    def __init__(self, dim: int, options: GraphOptions) -> None:
        super().__init__()
        if options.layers < 0:
            raise ValueError(f"layers must be 0 or more, not {options.layers}")
        self.layers: Any = nn.ModuleList(
            MultiScaleGraphAttention(
                dim, options.heads, literal=options.literal, aggregation=options.aggregation
            )
            for _ in range(options.layers)
        )
        self.short_cut = options.layers > 0 and options.aggregation == "dense"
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

    def token_maps(self) -> Iterator[tuple[nn.Module, str, str]]:
        """All but the maps whose weights `class_token` folds together."""
        yield from ((branch, "project", "linear") for layer in self.layers[:-1] for branch in layer.branches)
        yield from (
            (branch, "output", "after_relu") for layer in self.layers[:-2] for branch in layer.branches
        )

    def maps(self, nodes: Tensor, grid: Size, patch: Size, box: tuple[int, int, int, int]) -> dict[str, Map]:
        """For one image's tokens: each layer's eq. 7 for the class token, and eq. 5's edges of `patch`."""
        if not all(0 <= place < count for place, count in zip(patch, grid)):
            raise ValueError(
                f"there is no patch {patch[0]} {patch[1]}; choose a row from 0 to {grid[0] - 1} "
                f"and a column from 0 to {grid[1] - 1}"
            )
        weights, neighbours = {}, {}
        for number, layer in enumerate(self.layers, 1):
            alpha = layer.attention_weights(nodes)[0, :, 0, 1:].mean(dim=0)
            joined = adjacency(nodes)[0, 1 + patch[0] * grid[1] + patch[1], 1:]
            weights[f"attention\nlayer {number}"] = Map(alpha.view(grid), "heat")
            neighbours[f"neighbours\nlayer {number}"] = Map(joined.view(grid), "veil", box)
            nodes = layer(nodes)
        return weights | neighbours
