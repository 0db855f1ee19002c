"""Beyond the paper: a part head, whose nodes pool the patches that show their part of the body."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..graph.adjacency import at_least_fp32
from ..interface import Map, Outputs, Size, Targets
from .base import Head, Pooled, Tokens, bn_neck

HIDDEN_PRIOR = -2.0  # the logit that "hidden" starts with; a patch's own part starts near 0
CLASS_TOKEN_WEIGHT = 0.5  # in patches; all that a part has left when none of it is in sight
BODY_MARGINS = (0.05, 0.15)  # of a crop's height and width, on each side: where there is mostly background
TARGET_GRID = (32, 16)


class PartLogits(NamedTuple):
    attention: Tensor  # [B, rows, columns, parts + 1]: which part each patch shows, or none
    patches: Tensor | None  # [B, rows, columns]: that it is in sight, from inside the backbone
    parts: Tensor | None  # [B, parts]: the visible share of each part


def patch_heights(grid: Size, device: torch.device) -> Tensor:
    """How far down the image each patch lies [N], from 0 to 1."""
    return (torch.arange(grid[0] * grid[1], device=device) // grid[1] + 0.5) / grid[0]


def stripe_logits(heights: Tensor, parts: int) -> Tensor:
    """Heights on the body [...] to their closeness to each of its stripes [..., parts]."""
    return -2 * (heights[..., None] * parts - torch.arange(parts, device=heights.device) - 0.5).square()


def attention_targets(targets: Targets, grid: Size, parts: int) -> Tensor:
    """What the part attention should be [B, N, parts + 1]: the stripe that a patch shows, or "hidden"."""
    visible = F.adaptive_avg_pool2d(targets.visible, grid).flatten(1)[..., None]
    heights = targets.frames[:, :1] + targets.frames[:, 2:3] * patch_heights(grid, visible.device)
    return torch.cat([visible * stripe_logits(heights, parts).softmax(dim=-1), 1 - visible], dim=-1)


def visible_shares(targets: Targets, parts: int) -> Tensor:
    """How much of each stripe of the body [B, parts] is neither behind an occluder nor outside the crop."""
    corner, size = targets.frames.chunk(2, dim=1)
    weights = []
    for axis, (cells, margin, stripes) in enumerate(zip(TARGET_GRID, BODY_MARGINS, (parts, 1))):
        centres = (torch.arange(cells, device=size.device) + 0.5) / cells
        scale = stripes / (1 - 2 * margin)
        stripe = ((corner[:, axis, None] + size[:, axis, None] * centres - margin) * scale).floor()
        inside = stripe[..., None] == torch.arange(stripes, device=size.device)
        weights.append(inside * size[:, axis, None, None] * scale / cells)  # a cell's share of each stripe
    visible = F.adaptive_avg_pool2d(targets.visible, TARGET_GRID)
    return (weights[0].mT @ visible @ weights[1])[..., 0].clamp(0, 1)


class PartGraph(nn.Module):
    """Each patch shares one unit of attention among the part nodes and "hidden", which leads nowhere.

    With `learned` a patch's token decides, so that attention follows the body in a cropped image and stops
    at an occluder. Without, its place alone decides: plain stripes, the baseline with no graph.
    """

    def __init__(self, dim: int, parts: int, *, learned: bool, visibility: bool = False) -> None:
        super().__init__()
        self.parts = parts
        self.score = nn.Linear(dim, parts + 1) if learned else None
        self.visibility = nn.Linear(dim, parts) if visibility else None
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, tokens: Tensor, grid: Size) -> tuple[Tensor, Tensor]:
        """Tokens [B, 1 + N, D] to nodes [B, 1 + parts, D], the whole body's first, and the
        attention logits.
        """
        whole, patches = tokens[:, :1], tokens[:, 1:]
        logits = stripe_logits(patch_heights(grid, tokens.device), self.parts).to(at_least_fp32(whole).dtype)
        logits = F.pad(logits, (0, 1), value=HIDDEN_PRIOR)[None]
        if self.score is not None:
            logits = logits + self.score(patches)
        weights = logits.softmax(dim=-1)[..., :-1].mT
        weights = torch.cat([weights.sum(dim=1, keepdim=True), weights], dim=1)
        total = weights.sum(dim=-1, keepdim=True) + CLASS_TOKEN_WEIGHT
        nodes = (weights @ patches + CLASS_TOKEN_WEIGHT * whole) / total
        return torch.cat([whole + nodes[:, :1], nodes[:, 1:]], dim=1), logits


class CosineClassifiers(nn.Module):
    """One for each node: unit vectors [B, nodes, D] to a tuple of logits [B, classes]."""

    def __init__(self, nodes: int, classes: int, dim: int, scale: float) -> None:
        super().__init__()
        self.scale = scale
        self.weight = nn.Parameter(0.05 * torch.randn(nodes, classes, dim))

    def forward(self, units: Tensor) -> tuple[Tensor, ...]:
        return (self.scale * units.transpose(0, 1) @ F.normalize(self.weight, dim=-1).mT).unbind()


@dataclass(frozen=True)
class PartHead(Head):
    """The embedding is 1 + `parts` unit vectors in a row, each with a cosine classifier.

    Args:
        part_graph: whether part attention is learned and hidden patches are masked, or parts are stripes.
        part_visibility: whether it also predicts the visible share of each part.
        logit_scale: what the classifiers' cosines are multiplied by.
    """

    parts: int = 0
    part_graph: bool = True
    part_visibility: bool = False
    logit_scale: float = 12.0

    def __post_init__(self) -> None:
        if self.parts < 1:
            raise ValueError(f"the part head needs parts of 1 or more, not {self.parts}")

    @property
    def masks_attention(self) -> bool:
        return self.part_graph

    @property
    def needs_targets(self) -> bool:
        return self.part_graph or self.part_visibility

    @property
    def num_parts(self) -> int:
        return self.parts

    @property
    def predicts_visibility(self) -> bool:
        return self.part_visibility

    def build(self, dim: int, num_classes: int) -> dict[str, nn.Module]:
        return {
            "parts": PartGraph(dim, self.parts, learned=self.part_graph, visibility=self.part_visibility),
            "neck": bn_neck((1 + self.parts) * dim),
            "classifier": CosineClassifiers(1 + self.parts, num_classes, dim, self.logit_scale),
        }

    def pool(self, layers: Any, tokens: Tokens) -> Pooled:
        nodes, attention = layers.parts(tokens.nodes(), tokens.grid)
        patches = parts = None
        if tokens.visibility_logits is not None:
            patches = tokens.visibility_logits.unflatten(1, tokens.grid)
        if self.part_visibility:
            parts = layers.parts.visibility(F.layer_norm(nodes[:, 0], nodes.shape[2:]))
        return Pooled(nodes.flatten(1), PartLogits(attention.unflatten(1, tokens.grid), patches, parts))

    def outputs(self, layers: Any, pooled: Pooled) -> Outputs:
        neck = layers.neck(at_least_fp32(pooled.feature))
        units = F.normalize(neck.unflatten(1, (1 + self.parts, neck.shape[1] // (1 + self.parts))), dim=-1)
        embedding, shares = units.flatten(1), pooled.extras.parts
        logits = layers.classifier(units) if layers.training else ()
        visibility = None if shares is None else shares.float().sigmoid()
        return Outputs(embedding, logits, (embedding,), visibility, pooled.extras)

    def losses(self, outputs: Outputs, targets: Targets) -> dict[str, Tensor]:
        """`loss_e` supervises the part attention and the patches' visibility, and `loss_v` the parts'."""
        attention, patches, parts = outputs.extras
        terms = {}
        if patches is not None:
            wanted = attention_targets(targets, patches.shape[1:], self.parts).flatten(0, 1)
            in_sight = F.binary_cross_entropy_with_logits(patches.float().flatten(), 1 - wanted[:, -1])
            terms["loss_e"] = F.cross_entropy(attention.float().flatten(0, 2), wanted) + in_sight
        if parts is not None:
            terms["loss_v"] = F.binary_cross_entropy_with_logits(
                parts.float(), visible_shares(targets, self.parts)
            )
        return terms

    def maps(self, pooled: Pooled) -> dict[str, Map]:
        attention, patches, _ = pooled.extras
        if patches is None:
            return {}
        part = attention[0].argmax(dim=-1)
        return {
            "visibility": Map(patches[0].sigmoid(), "veil"),
            "parts": Map(part.masked_fill(part == self.parts, -1), "labels"),
        }
