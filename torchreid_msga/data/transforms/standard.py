"""torchreid's five transforms, and section 4.2's erased and cropped views."""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import torch
from torch import Tensor

from .batch import ImageBatch, Step
from .geometry import Range, between, box_mask, random_box
from .photometric import NOISE_IMAGES, gaussian_noise

CROP_PADDING = 30 / 256  # of the height
CROP_ASPECT = (0.6, 2.2)  # the crop's width over its height, relative to the image's


def _box_on_half(batch: ImageBatch, draws: Tensor, area: Range) -> Tensor:
    return box_mask(batch.images, draws, area) * (draws[:, 4] < 0.5).byte()[:, None, None, None]


class RandomFlip:
    num_draws: ClassVar[int] = 1

    def __call__(self, batch: ImageBatch, draws: Tensor) -> ImageBatch:
        return batch.flip(draws[:, 0] < 0.5)


class RandomTranslation:
    """Half of the images are enlarged by an eighth and cropped back."""

    num_draws: ClassVar[int] = 3

    def __call__(self, batch: ImageBatch, draws: Tensor) -> ImageBatch:
        slack = (draws[:, 2] < 0.5) / 9
        return batch.crop((draws[:, 0] * slack, draws[:, 1] * slack, 1 - slack, 1 - slack))


class RandomPatch:
    """Half of the images get a box from another."""

    num_draws: ClassVar[int] = 5

    def __call__(self, batch: ImageBatch, draws: Tensor) -> ImageBatch:
        assert batch.donors is not None
        return batch.paste(batch.donors, _box_on_half(batch, draws, (0.01, 0.5)))


class ColorJitter:
    """Brightness by up to 20% and contrast by up to 15%."""

    num_draws: ClassVar[int] = 2

    def __call__(self, batch: ImageBatch, draws: Tensor) -> ImageBatch:
        brightness, contrast = draws[:, :, None, None, None].unbind(1)
        bright = batch.images * between(brightness, (0.8, 1.2))
        return batch.retouch(
            bright.mean(dim=(1, 2, 3), keepdim=True).lerp(bright, between(contrast, (0.85, 1.15)))
        )


class RandomErasing:
    """Half of the images get a grey box: about what torchreid's fill is, before normalisation."""

    num_draws: ClassVar[int] = 5

    def __call__(self, batch: ImageBatch, draws: Tensor) -> ImageBatch:
        return batch.paste(torch.full_like(batch.images, 140), _box_on_half(batch, draws, (0.02, 0.4)))


TRANSFORMS: dict[str, Step] = {  # by torchreid's names, in its order
    "random_flip": RandomFlip(),
    "random_crop": RandomTranslation(),
    "random_patch": RandomPatch(),
    "color_jitter": ColorJitter(),
    "random_erase": RandomErasing(),
}


@cache
def _noise_bytes(rows: int, columns: int, device: torch.device) -> Tensor:
    return (114 + 58 * gaussian_noise(rows, columns, device)).clamp(0, 255).byte()  # ImageNet's spread


@dataclass(frozen=True)
class ErasedView:
    """I_erasing: one box, an `area` share of the image, filled with noise."""

    area: Range
    num_draws: ClassVar[int] = 5

    def __call__(self, batch: ImageBatch, draws: Tensor) -> ImageBatch:
        bank = _noise_bytes(*batch.images.shape[2:], batch.images.device)
        noise = bank.index_select(0, (draws[:, 4] * NOISE_IMAGES).long())
        return batch.paste(noise, box_mask(batch.images, draws, self.area))


@dataclass(frozen=True)
class CroppedView:
    """I_cropping: an `area` share of the padded image, stretched to full size."""

    area: Range
    num_draws: ClassVar[int] = 4

    def __call__(self, batch: ImageBatch, draws: Tensor) -> ImageBatch:
        pad_y = CROP_PADDING
        pad_x = CROP_PADDING * batch.images.shape[2] / batch.images.shape[3]
        top, left, height, width = random_box(draws, self.area, CROP_ASPECT)
        tall, wide = 1 + 2 * pad_y, 1 + 2 * pad_x
        return batch.crop((top * tall - pad_y, left * wide - pad_x, height * tall, width * wide))
