"""Beyond the paper: hiding part of a training image, and knowing afterwards what it shows where."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..errors import UserError
from . import occluders
from .views import between, resized_crop

FRAME_DRAWS = 6
NUM_DRAWS = FRAME_DRAWS + occluders.NUM_DRAWS
UPPER_BODY = 0.65  # of the partial images; the others show one side


class Hidden(NamedTuple):
    images: Tensor  # bytes [B, 3, H, W]
    shares: Tensor  # [B, H, W]: how far an occluder hides each pixel
    spans: Tensor  # [B, 2]: the top and height of the stretch of the source image that is shown


@dataclass(frozen=True)
class Hiding:
    """Puts an `occluded` share of the images behind an occluder, and cuts a `partial` share to a part.

    Every frame is also shifted and scaled a little, as a detector's boxes are.
    """

    occluded: float = 0.0
    partial: float = 0.0
    without: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.occluded + self.partial > 1:
            raise UserError(
                "msga.occluded and msga.partial are shares of the images. Keep their sum within 1."
            )
        occluders.check_without(self.without)

    def __bool__(self) -> bool:
        return bool(self.occluded or self.partial)

    def __call__(self, images: Tensor, donors: Tensor, draws: Tensor) -> Hidden:
        """Bytes [B, 3, H, W], other training images like them, and draws [B, NUM_DRAWS]."""
        fate, kind, tall, wide, down, right = draws[:, :FRAME_DRAWS].T
        partial = fate >= 1 - self.partial
        upper, side = partial & (kind < UPPER_BODY), partial & (kind >= UPPER_BODY)
        height = torch.where(upper, between(tall, (0.35, 0.8)), between(tall, (0.9, 1.06)))
        width = torch.where(side, between(wide, (0.45, 0.75)), between(wide, (0.9, 1.06)))
        top = torch.where(upper, (1 - height) * down**4, (1 - height) / 2 + between(down, (-0.03, 0.03)))
        left = torch.where(side, (1 - width) * right.round(), (1 - width) / 2 + between(right, (-0.06, 0.06)))
        images = resized_crop(images, top, left, height, width)

        cover, shares = occluders.draw(donors, draws[:, FRAME_DRAWS:], self.without)
        shares *= (fate < self.occluded)[:, None, None]
        images = images.float().lerp_(cover, shares[:, None]).round_().byte()
        return Hidden(images, shares, torch.stack([top, height], dim=1))
