"""A bank of real occluders on the model's device: objects with their outlines, and whole photos."""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from .geometry import between
from .occluders import Draws, rotated, warped

SIDE = 96  # pixels; about as sharp as the person crops that they cover


@lru_cache(maxsize=2)
def _on_device(bank: Tensor, device: torch.device) -> Tensor:
    return bank.to(device)


def _picked(bank: Tensor, uniform: Tensor) -> Tensor:
    return _on_device(bank, uniform.device).index_select(
        0, (uniform.flatten() * len(bank)).long().clamp(max=len(bank) - 1)
    )


@dataclass(frozen=True)
class Cutouts:
    """`objects` are RGBA bytes [N, 4, SIDE, SIDE], each centred and in its own aspect, and `photos` RGB."""

    objects: Tensor | None = None
    photos: Tensor | None = None

    def photos_for(self, uniform: Tensor) -> Tensor | None:
        return None if self.photos is None else _picked(self.photos, uniform)

    def placed(self, uniform: Tensor, y: Tensor, x: Tensor, d: Draws) -> tuple[Tensor, Tensor] | None:
        """An object for each image, upright and off the centre: its colours and its opacity from 0 to 1."""
        if self.objects is None:
            return None
        half = between(d[0], (0.28, 0.6))
        low = d[1] < 0.6  # the others come in from a side
        down = torch.where(low, half * between(d[2], (0.55, 1.0)), between(d[2], (-0.15, 0.35)))
        right = torch.where(low, between(d[3], (-0.15, 0.15)), (d[3] - 0.5).sign() * (0.08 + half * 0.45))
        y, x = rotated((y - down) / half, (x - right) / half, between(d[4], (-0.2, 0.2)))
        colours, alpha = warped(_picked(self.objects, uniform), y, x * (d[5] - 0.5).sign(), "zeros").split(
            3, 1
        )
        return colours, alpha / 255
