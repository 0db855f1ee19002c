"""Beyond the paper: part nodes, which gather from the patches that show their part of the body."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .graph import at_least_fp32
from .pretrained import Size

HIDDEN_PRIOR = -2.0  # the score that "hidden" starts with; a patch's own part starts near 0
CLASS_TOKEN_WEIGHT = 0.5  # in patches; all that a part has left when none of it is in sight


class Edges(NamedTuple):
    """What the part graph makes of each patch, as logits."""

    visible: Tensor  # [B, rows, columns]: `Visibility`'s
    parts: Tensor  # [B, rows, columns, parts + 1]: `PartGraph`'s


def patch_heights(grid: Size, device: torch.device) -> Tensor:
    """How far down the image each patch lies [N], from 0 to 1."""
    return (torch.arange(grid[0] * grid[1], device=device) // grid[1] + 0.5) / grid[0]


def stripe_scores(heights: Tensor, parts: int) -> Tensor:
    """Heights on the body [...] to their closeness to each of its stripes [..., parts], as logits."""
    return -2 * (heights[..., None] * parts - torch.arange(parts, device=heights.device) - 0.5).square()


def edge_targets(hidden: Tensor, spans: Tensor, grid: Size, parts: int) -> Tensor:
    """What `PartGraph`'s edges should be [B, N, parts + 1], for images that training has altered.

    `hidden` [B, rows, columns] is each place's hidden share. `spans` [B, 2] are the top and the height
    of the stretch of the body that the image shows.
    """
    hidden = F.adaptive_avg_pool2d(hidden, grid).flatten(1)[..., None]
    heights = spans[:, :1] + spans[:, 1:] * patch_heights(grid, hidden.device)
    return torch.cat([(1 - hidden) * stripe_scores(heights, parts).softmax(dim=-1), hidden], dim=-1)


class Visibility(nn.Module):
    """Cuts the attention edges from hidden patches inside the backbone, before an occluder has mixed in."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.score = nn.Linear(dim, 1)
        nn.init.zeros_(self.score.weight)
        nn.init.constant_(self.score.bias, -HIDDEN_PRIOR)

    def forward(self, tokens: Tensor, patches: slice) -> tuple[Tensor, Tensor]:
        """Tokens [B, T, D] to logits [B, N] that `patches` are in sight, and a score bias [B, 1, 1, T]."""
        visible = self.score(F.layer_norm(tokens[:, patches], tokens.shape[2:]))[..., 0]
        bias = F.pad(-F.softplus(-visible), (patches.start, tokens.shape[1] - patches.stop))
        return visible, bias.to(visible.dtype)[:, None, None]


class PartGraph(nn.Module):
    """Each patch shares one unit of edge weight among the part nodes and "hidden", which leads nowhere.

    With `learned` a patch's token decides, so that edges follow the body in a cropped image and are cut
    at an occluder. Without, its place alone decides: plain stripes, the baseline with no graph.
    """

    def __init__(self, dim: int, parts: int, *, learned: bool) -> None:
        super().__init__()
        self.parts = parts
        self.score = nn.Linear(dim, parts + 1) if learned else None
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, tokens: Tensor, grid: Size) -> tuple[Tensor, Tensor]:
        """Tokens [B, 1 + N, D] to nodes [B, 1 + parts, D], the whole body's first, and the edges' logits."""
        whole, patches = tokens[:, :1], tokens[:, 1:]
        scores = stripe_scores(patch_heights(grid, tokens.device), self.parts).to(at_least_fp32(whole).dtype)
        scores = F.pad(scores, (0, 1), value=HIDDEN_PRIOR)[None]
        if self.score is not None:
            scores = scores + self.score(patches)
        edges = scores.softmax(dim=-1)[..., :-1].mT
        edges = torch.cat([edges.sum(dim=1, keepdim=True), edges], dim=1)
        total = edges.sum(dim=-1, keepdim=True) + CLASS_TOKEN_WEIGHT
        nodes = (edges @ patches + CLASS_TOKEN_WEIGHT * whole) / total
        return torch.cat([whole + nodes[:, :1], nodes[:, 1:]], dim=1), scores


class CosineClassifiers(nn.Module):
    """One for each node: unit vectors [B, nodes, D] to a tuple of logits [B, classes]."""

    def __init__(self, nodes: int, classes: int, dim: int, scale: float) -> None:
        super().__init__()
        self.scale = scale
        self.weight = nn.Parameter(0.05 * torch.randn(nodes, classes, dim))

    def forward(self, units: Tensor) -> tuple[Tensor, ...]:
        return (self.scale * units.transpose(0, 1) @ F.normalize(self.weight, dim=-1).mT).unbind()
