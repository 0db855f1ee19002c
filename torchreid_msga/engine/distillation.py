"""Learning from a larger model's features of the same augmented images."""

from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .. import distributed
from ..data.preprocessing import Preprocessing
from ..errors import UserError
from ..runtime import Runtime

CPU_BATCH = 8  # the teacher's activations then stay in the cache
SCALE = 16.0
SIMILARITY_SHARE = 0.1


class Teacher(Protocol):
    """A model ready for inference, such as `Extractor(...).network`."""

    parts: int
    preprocessing: Preprocessing
    device: torch.device

    def __call__(self, images: Tensor, steady: bool = False) -> tuple[Tensor, Tensor | None]: ...


def similarity_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """The KL divergence between how two models' features [B, D] and [B, E] rank each image's batch."""
    itself = torch.eye(len(student), dtype=torch.bool, device=student.device)
    units = (F.normalize(features.float()) for features in (student, teacher))
    ours, theirs = ((SCALE * u @ u.T).masked_fill(itself, -1e4).log_softmax(dim=1) for u in units)
    return F.kl_div(ours, theirs, reduction="batchmean", log_target=True)


class Distillation:
    """The loss term against a `teacher`, which training multiplies by `weight`.

    It is one minus the cosine between the teacher's feature and a learned `projection` of the student's, part
    by part if both have as many parts; plus some of `similarity_loss`. `preprocessing` is the student's.
    """

    def __init__(
        self, teacher: Teacher, weight: float, student: Runtime, preprocessing: Preprocessing
    ) -> None:
        if student.model.loss != "triplet":  # torchreid's own models would hand out logits alone
            raise UserError("Distillation works on a model's features, so it needs loss.name triplet.")
        self.teacher, self.weight, own = teacher, weight, teacher.preprocessing
        mean, std, own_mean, own_std = (
            torch.tensor(values, device=student.device).view(3, 1, 1)
            for values in (preprocessing.mean, preprocessing.std, own.mean, own.std)
        )
        self.scale, self.shift = std / own_std, (mean - own_mean) / own_std
        self.nodes = 1 + teacher.parts if teacher.parts == student.model.num_parts else 1
        blank = torch.zeros(1, 3, preprocessing.height, preprocessing.width, device=student.device)
        self.projection = nn.Linear(
            _width(student, blank) // self.nodes, self.targets(blank).shape[1] // self.nodes, bias=False
        ).to(student.device)

    def targets(self, images: Tensor) -> Tensor:
        """The teacher's features of images that are normalised for the student."""
        size = self.teacher.preprocessing.height, self.teacher.preprocessing.width
        inputs = F.interpolate(images * self.scale + self.shift, size, mode="bilinear", antialias=True)
        inputs = inputs.contiguous().to(self.teacher.device)
        parts = inputs.split(CPU_BATCH if inputs.is_cpu else len(inputs))
        return torch.cat([self.teacher(part)[0] for part in parts]).to(images.device)

    def __call__(self, images: Tensor, embedding: Tensor) -> Tensor:
        """Every rank computes it over all ranks' images, so their projections stay alike."""
        ours, theirs = (distributed.join_ranks(x.float(), dim=0) for x in (embedding, self.targets(images)))
        projected = self.projection(ours.unflatten(1, (self.nodes, -1)))
        cosines = torch.cosine_similarity(projected, theirs.unflatten(1, (self.nodes, -1)), dim=2)
        return 1 - cosines.mean() + SIMILARITY_SHARE * similarity_loss(ours, theirs)


@torch.no_grad()
def _width(runtime: Runtime, image: Tensor) -> int:
    """Of its embedding in evaluation."""
    training, model = runtime.network.training, runtime.model
    runtime.network.eval()
    width = model.outputs(model.encode(image)).embedding.shape[1]
    runtime.network.train(training)
    return width
