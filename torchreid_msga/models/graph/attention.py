"""Section 3.3: multi-scale graph attention."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from .adjacency import adjacency
from .aggregation import aggregate_dense, aggregate_scatter, attention, edge_bias, edge_list

SCALES = (4, 2, 1)  # a branch's width is D divided by its scale
AGGREGATIONS = ("dense", "scatter")


class Branch(nn.Module):
    """Eq. 6-8 at one scale, without the residual: K heads that are `width` wide together."""

    def __init__(self, dim: int, width: int, heads: int, *, start_at_zero: bool) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Linear(dim, width, bias=False)  # W
        self.score = nn.Parameter(torch.empty(heads, 2, width // heads))  # a, as its halves for i and j
        self.output = nn.Linear(width, dim)  # the MLP of eq. 8
        nn.init.normal_(self.score, std=(2 * width // heads) ** -0.5)
        if start_at_zero:
            nn.init.zeros_(self.output.weight)
            nn.init.zeros_(self.output.bias)

    def embed(self, nodes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Eq. 6: nodes [B, N, D] to the halves of the score, each [B, K, N], and e [B, K, N, C]."""
        values = self.project(nodes).unflatten(-1, (self.heads, -1)).transpose(1, 2).contiguous()
        own, other = (self.score @ values.mT).unbind(dim=2)
        return own, other, values

    def forward(self, nodes: Tensor, aggregate: Callable[..., Tensor], graph: Tensor) -> Tensor:
        """Eq. 8 up to its MLP: nodes [B, N, D] to the ReLU of their weighted sums [B, N, width]."""
        return aggregate(*self.embed(nodes), graph).transpose(1, 2).flatten(2).relu()


class MultiScaleGraphAttention(nn.Module):
    """One layer: builds the graph of its input [B, N, D], attends at three scales and fuses them."""

    def __init__(self, dim: int, heads: int, *, literal: bool = False, aggregation: str = "dense") -> None:
        super().__init__()
        narrowest = dim // max(SCALES)
        if heads < 1 or narrowest % heads:
            raise ValueError(f"heads must divide the narrowest branch's width {narrowest}, not {heads}")
        if aggregation not in AGGREGATIONS:
            raise ValueError(f"aggregation must be 'dense' or 'scatter', not '{aggregation}'")
        if aggregation == "scatter" and find_spec("torch_scatter") is None:
            raise ValueError(
                "aggregation 'scatter' needs `pip install --no-build-isolation torch-scatter`; "
                "'dense' gives the same result without it"
            )
        self.literal, self.aggregation = literal, aggregation
        self.branches: Any = nn.ModuleList(
            Branch(dim, dim // scale, heads, start_at_zero=not literal) for scale in SCALES
        )

    def attend(self, nodes: Tensor) -> list[Tensor]:
        """Eq. 3-8 up to the MLP: nodes [B, N, D] to each scale's sums [B, N, width]."""
        edges = adjacency(nodes)
        aggregate: Callable[..., Tensor]
        if self.aggregation == "dense":
            aggregate, graph = aggregate_dense, edge_bias(edges, nodes.dtype)
        else:
            aggregate, graph = aggregate_scatter, edge_list(edges)
        return [branch(nodes, aggregate, graph) for branch in self.branches]

    def updates(self, sums: list[Tensor]) -> list[Tensor]:
        """Eq. 8's MLP: each scale's sums [..., width] to [..., D]."""
        return [branch.output(part) for branch, part in zip(self.branches, sums)]

    def fuse(self, nodes: Tensor, updates: list[Tensor]) -> Tensor:
        """Eq. 8's residual and eq. 9: the mean of the branches or, as printed, their sum."""
        mean = torch.add(nodes, sum(updates[1:], updates[0]), alpha=1 / len(updates))
        return len(updates) * mean if self.literal else mean

    def forward(self, nodes: Tensor) -> Tensor:
        return self.fuse(nodes, self.updates(self.attend(nodes)))

    def attention_weights(self, nodes: Tensor) -> Tensor:
        """Eq. 7's α for inspection, [B, 3 * K, N, N]: the heads of each scale in turn."""
        bias = edge_bias(adjacency(nodes), nodes.dtype)
        embedded = (branch.embed(nodes) for branch in self.branches)
        return torch.cat([attention(own, other, bias) for own, other, _ in embedded], dim=1)
