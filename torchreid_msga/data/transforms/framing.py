"""Loose and partial boxes, as detectors and the edge of a frame make them."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from .batch import ImageBatch
from .geometry import between

UPPER_BODY = 0.55  # of the partial images; the others show one side


@dataclass(frozen=True)
class RandomFraming:
    """Shifts and scales every box a little, and cuts a `partial` share to the upper body or one side."""

    partial: float
    num_draws: ClassVar[int] = 6

    def __call__(self, batch: ImageBatch, draws: Tensor) -> ImageBatch:
        chosen, kind, tall, wide, down, right = draws.T
        partial = chosen >= 1 - self.partial
        upper, side = partial & (kind < UPPER_BODY), partial & (kind >= UPPER_BODY)
        height = torch.where(upper, between(tall, (0.35, 0.8)), between(tall, (0.88, 1.06)))
        width = torch.where(side, between(wide, (0.35, 0.65)), between(wide, (0.72, 1.08)))
        top = torch.where(upper, (1 - height) * down**4, (1 - height) / 2 + between(down, (-0.03, 0.03)))
        left = torch.where(side, (1 - width) * right.round(), (1 - width) / 2 + between(right, (-0.06, 0.06)))
        return batch.crop((top, left, height, width), pad=False)
