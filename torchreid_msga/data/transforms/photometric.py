"""What differs between cameras: exposure, white balance, gamma, sharpness, resolution and noise."""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from .batch import ImageBatch
from .geometry import between, pixel_centres

NOISE_IMAGES = 16
LOW_RESOLUTIONS = (80, 56, 40)  # heights in pixels


@cache
def gaussian_noise(rows: int, columns: int, device: torch.device) -> Tensor:
    """Fixed images [NOISE_IMAGES, 3, rows, columns] for steps to pick from, as they may draw nothing."""
    return torch.randn(NOISE_IMAGES, 3, rows, columns, generator=torch.Generator().manual_seed(0)).to(device)


def resampled(images: Tensor, height: int) -> Tensor:
    """Floats [B, 3, H, W] as they look after a round trip through that height."""
    small = F.adaptive_avg_pool2d(images, (height, max(1, round(height * images.shape[3] / images.shape[2]))))
    return F.interpolate(small, images.shape[2:], mode="bilinear")


@dataclass(frozen=True)
class ColourChange:
    """On a `share` of the images, multiplies or divides gamma by up to 1.6, brightness by 1.4, each channel
    by 1.17, saturation by 1.7 and contrast by 1.5, and lights one end more.
    """

    share: float
    num_draws: ClassVar[int] = 10

    def __call__(self, batch: ImageBatch, draws: Tensor) -> ImageBatch:
        powers = (2 * draws[:, 1:] - 1) * (draws[:, :1] < self.share)
        gamma, brightness, saturation, contrast, down, across, gains = powers[..., None, None].split(
            [1, 1, 1, 1, 1, 1, 3], dim=1
        )
        y, x = (pixel_centres(count, draws) - 0.5 for count in batch.images.shape[2:])
        light = 1.4 ** (brightness + down * y[:, None] + across * x / 2)
        images = (batch.images / 255).clamp_(min=1e-4).log_().mul_(1.6**gamma).exp_()
        images = images.mul_(light).mul_(255 * 1.17**gains).clamp_(max=255)
        images = images.mean(dim=1, keepdim=True).lerp(images, 1.7**saturation)
        return batch.retouch(images.mean(dim=(1, 2, 3), keepdim=True).lerp(images, 1.5**contrast))


@dataclass(frozen=True)
class SharpnessChange:
    """On a `share` of the images, blurs, sharpens or lowers the resolution, and may add sensor noise."""

    share: float
    num_draws: ClassVar[int] = 5

    def __call__(self, batch: ImageBatch, draws: Tensor) -> ImageBatch:
        chosen, resolution, amount, noisy, pattern = draws[:, :, None, None, None].unbind(1)
        images, on = batch.images.float(), chosen < self.share
        options = torch.stack(
            [resampled(images, min(height, 3 * images.shape[2] // 4)) for height in LOW_RESOLUTIONS]
        )
        index = (resolution.flatten() ** 2 * len(LOW_RESOLUTIONS)).long()
        blurred = options[index, torch.arange(len(images), device=images.device)]
        images = images.lerp_(blurred, between(amount, (-1.2, 1.4)).clamp(max=1) * on)  # below 0 it sharpens
        noise = gaussian_noise(*images.shape[2:], images.device)[(pattern.flatten() * NOISE_IMAGES).long()]
        return batch.retouch(images.addcmul_(noise, (2 * noisy - 1).relu() * 8 * on))
