"""Learning from a larger model's features of the same augmented images."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from .. import distributed
from ..checkpoint import Checkpoint, load_model
from ..data.preprocessing import Preprocessing
from ..errors import UserError
from ..runtime import Runtime

SCALE = 16.0


def similarity_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """The KL divergence between how two models' features [B, D] and [B, E] rank each image's batch."""
    itself = torch.eye(len(student), dtype=torch.bool, device=student.device)
    units = (F.normalize(features.float()) for features in (student, teacher))
    ours, theirs = ((SCALE * u @ u.T).masked_fill(itself, -1e4).log_softmax(dim=1) for u in units)
    return F.kl_div(ours, theirs, reduction="batchmean", log_target=True)


class Distillation:
    """The loss term, `weight` times `similarity_loss`, against the model in a checkpoint."""

    def __init__(
        self, teacher: str | Path, weight: float, student: Preprocessing, device: torch.device, precision: str
    ) -> None:
        checkpoint = Checkpoint.read(teacher)
        model, own = load_model(checkpoint)
        if (own.mean, own.std) != (student.mean, student.std):
            raise UserError(
                f"The teacher {teacher} takes other data.norm_mean or data.norm_std. Use the same."
            )
        self.teacher, self.size, self.weight = (
            Runtime(model, device, precision),
            (own.height, own.width),
            weight,
        )

    def __call__(self, images: Tensor, embedding: Tensor) -> Tensor:
        wanted = self.teacher.embed(F.interpolate(images, self.size, mode="bilinear", antialias=True))
        return similarity_loss(*(distributed.join_ranks(x.float(), dim=0) for x in (embedding, wanted)))
