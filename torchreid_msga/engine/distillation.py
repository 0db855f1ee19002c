"""Learning from a larger model's features of the same augmented images."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .. import distributed
from ..checkpoint import load_model
from ..data.preprocessing import Preprocessing
from ..errors import UserError
from ..runtime import Runtime

SCALE = 16.0
SIMILARITY_SHARE = 0.1


def similarity_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """The KL divergence between how two models' features [B, D] and [B, E] rank each image's batch."""
    itself = torch.eye(len(student), dtype=torch.bool, device=student.device)
    units = (F.normalize(features.float()) for features in (student, teacher))
    ours, theirs = ((SCALE * u @ u.T).masked_fill(itself, -1e4).log_softmax(dim=1) for u in units)
    return F.kl_div(ours, theirs, reduction="batchmean", log_target=True)


class Distillation:
    """The loss term against the model in a checkpoint, which training multiplies by `weight`.

    It is one minus the cosine between the teacher's feature and a learned `projection` of the student's, part
    by part if both have as many parts; plus some of `similarity_loss`.
    """

    def __init__(
        self,
        teacher: str | Path,
        weight: float,
        student: Runtime,
        preprocessing: Preprocessing,
        precision: str,
    ) -> None:
        model, own = load_model(teacher)
        if (own.mean, own.std) != (preprocessing.mean, preprocessing.std):
            raise UserError(
                f"The teacher {teacher} takes other data.norm_mean or data.norm_std. Use the same."
            )
        if student.model.loss != "triplet":  # torchreid's own models would hand out logits alone
            raise UserError("Distillation works on a model's features, so it needs loss.name triplet.")
        self.teacher, self.size, self.weight = (
            Runtime(model, student.device, precision),
            (own.height, own.width),
            weight,
        )
        self.nodes = 1 + model.num_parts if model.num_parts == student.model.num_parts else 1
        self.projection = nn.Linear(
            _width(student, (preprocessing.height, preprocessing.width)) // self.nodes,
            _width(self.teacher, self.size) // self.nodes,
            bias=False,
        ).to(student.device)

    def __call__(self, images: Tensor, embedding: Tensor) -> Tensor:
        """Every rank computes it over all ranks' images, so their projections stay alike."""
        wanted = self.teacher.embed(F.interpolate(images, self.size, mode="bilinear", antialias=True))
        ours, theirs = (distributed.join_ranks(x.float(), dim=0) for x in (embedding, wanted))
        projected = self.projection(ours.unflatten(1, (self.nodes, -1)))
        cosines = torch.cosine_similarity(projected, theirs.unflatten(1, (self.nodes, -1)), dim=2)
        return 1 - cosines.mean() + SIMILARITY_SHARE * similarity_loss(ours, theirs)


@torch.no_grad()
def _width(runtime: Runtime, size: tuple[int, int]) -> int:
    """Of its embedding in evaluation."""
    training, model = runtime.network.training, runtime.model
    runtime.network.eval()
    width = model.outputs(model.encode(torch.zeros(1, 3, *size, device=runtime.device))).embedding.shape[1]
    runtime.network.train(training)
    return width
