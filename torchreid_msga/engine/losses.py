"""Identity, triplet and contrastive losses, always computed in float32."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from .. import distributed
from ..errors import UserError
from ..models.interface import Outputs, ReIDModel

CONTRASTIVE_SCALE = 12.0


def batch_hard_triplet(features: Tensor, pids: Tensor, margin: float | None) -> Tensor:
    """Hermans et al.'s loss on features [V, B, D] and identities [B], mined within each of V views.

    Each image is paired with its farthest match and its nearest non-match. No margin means the soft one.
    """
    squares = features.square().sum(dim=-1)
    distances = (squares[:, :, None] + squares[:, None] - 2 * features @ features.mT).clamp(min=1e-12).sqrt()
    same = pids[:, None] == pids
    gap = distances.masked_fill(~same, 0).amax(dim=-1) - distances.masked_fill(same, torch.inf).amin(dim=-1)
    return (F.softplus(gap) if margin is None else F.relu(gap + margin)).mean()


def contrastive(features: Tensor, pids: Tensor) -> Tensor:
    """Khosla et al.'s supervised contrastive loss on features [V, B, D], within each of V views."""
    units = F.normalize(features, dim=-1)
    itself = torch.eye(len(pids), dtype=torch.bool, device=pids.device)
    log_p = (CONTRASTIVE_SCALE * units @ units.mT).masked_fill(itself, -1e4).log_softmax(dim=-1)
    matches = (pids[:, None] == pids) & ~itself
    return -(log_p * matches).sum() / (len(features) * matches.sum()).clamp(min=1)


def check_targets(model: ReIDModel, available: bool) -> None:
    """Refuse to train a head whose loss terms would have nothing to learn from."""
    if model.needs_targets and not available:
        raise UserError(
            "This model's head learns what is hidden from occluded and partial training images, and there "
            "are none. Set msga.occluded or msga.partial above 0, or start a model with msga.part_graph "
            "False."
        )


@dataclass(frozen=True)
class Objective:
    """What a model is trained on: torchreid's "softmax" loss, or its "triplet" loss with both terms.

    With `contrastive`, that loss takes the triplet term's place. `logit_margin` is CosFace's additive
    margin, in logits. Where a model has several classifiers or features, their losses are averaged.
    """

    name: str = "triplet"
    weight_t: float = 1.0
    weight_x: float = 1.0
    margin: float | None = None
    label_smooth: bool = False
    contrastive: bool = False
    logit_margin: float = 0.0

    def __post_init__(self) -> None:
        if self.name == "triplet" and self.weight_t + self.weight_x <= 0:
            raise UserError("loss.triplet.weight_t and weight_x are both 0. Make one of them positive.")

    def __call__(self, outputs: Outputs, pids: Tensor, views: int) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss, and its parts under the names of torchreid's log lines."""
        logits = [x.float() for x in outputs.logits]
        smoothing = 0.1 if self.label_smooth else 0.0
        accuracy = 100 * (logits[0].argmax(dim=1) == pids).float().mean()
        if self.logit_margin:
            right = pids[:, None] == torch.arange(logits[0].shape[1], device=pids.device)
            logits = [x - self.logit_margin * right for x in logits]
        identity = torch.stack([F.cross_entropy(x, pids, label_smoothing=smoothing) for x in logits]).mean()
        if self.name == "softmax":
            return identity, {"loss": identity, "acc": accuracy}

        all_pids = distributed.join_ranks(pids[: len(pids) // views], dim=0)
        features = [
            distributed.join_ranks(x.float().unflatten(0, (views, -1)), dim=1) for x in outputs.features
        ]
        pairs = contrastive if self.contrastive else partial(batch_hard_triplet, margin=self.margin)
        triplet = torch.stack([pairs(x, all_pids) for x in features]).mean()
        loss = self.weight_t * triplet + self.weight_x * identity
        return loss, {"loss_t": triplet, "loss_x": identity, "acc": accuracy}
