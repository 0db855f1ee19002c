"""Section 4.2's three views and torchreid's transforms, made for a whole batch on the model's device.

Nothing here draws a random number. Each image brings its own uniform `draws`, so that its views do
not depend on its batch, worker or rank. Images are bytes [B, 3, H, W].
"""

import math
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..errors import UserError, check_name

TRANSFORMS = ("random_flip", "random_crop", "random_patch", "color_jitter", "random_erase")
DRAWS_EACH = 5
NUM_DRAWS = DRAWS_EACH * (len(TRANSFORMS) + 2)
CROP_PADDING = 30 / 256  # of the height
CROP_ASPECT = (0.6, 2.2)  # the crop's width over its height, relative to the image's
ERASE_ASPECT = (0.3, 3.3)
NOISE_IMAGES = 16

Range = tuple[float, float]


def between(draws: Tensor, limits: Range) -> Tensor:
    return limits[0] + draws * (limits[1] - limits[0])


def random_box(draws: Tensor, area: Range, aspect: Range) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Top, left, height and width, each [B], of a box inside the unit square."""
    share = between(draws[:, 0], area)
    ratio = between(draws[:, 1], (math.log(aspect[0]), math.log(aspect[1]))).exp()
    width = (share * ratio).sqrt().clamp(max=1).maximum(share)
    height = share / width
    return draws[:, 2] * (1 - height), draws[:, 3] * (1 - width), height, width


def pixel_centres(count: int, like: Tensor) -> Tensor:
    return (torch.arange(count, device=like.device) + 0.5) / count


def box_mask(images: Tensor, draws: Tensor, area: Range) -> Tensor:
    """Bytes [B, 1, H, W]: 1 inside a box that covers an `area` share of the image."""
    rows, columns = images.shape[2:]
    aspect = (ERASE_ASPECT[0] * rows / columns, ERASE_ASPECT[1] * rows / columns)
    top, left, height, width = (side[:, None] for side in random_box(draws, area, aspect))
    y, x = pixel_centres(rows, images) - top, pixel_centres(columns, images) - left
    inside_y, inside_x = ((y >= 0) & (y < height)).byte(), ((x >= 0) & (x < width)).byte()
    return inside_y[:, None, :, None] * inside_x[:, None, None, :]


def blend(images: Tensor, other: Tensor, mask: Tensor) -> Tensor:
    """Bytes of `other` where `mask` is 1. On a CPU this is several times as fast as `torch.where`."""
    return (other - images).mul_(mask).add_(images)


def half_of_them(draws: Tensor) -> Tensor:
    return (draws[:, 4] < 0.5).byte()[:, None, None, None]


def sample_grid(images: Tensor, top: Tensor, left: Tensor, height: Tensor, width: Tensor) -> Tensor:
    """`resized_crop` for a whole batch at once."""
    rows, columns = images.shape[2:]
    y = 2 * (top[:, None] + height[:, None] * pixel_centres(rows, images)) - 1
    x = 2 * (left[:, None] + width[:, None] * pixel_centres(columns, images)) - 1
    grid = torch.stack(torch.broadcast_tensors(x[:, None, :], y[:, :, None]), dim=-1)
    return F.grid_sample(images.float(), grid, align_corners=False).round_().byte()


def resized_crop(images: Tensor, top: Tensor, left: Tensor, height: Tensor, width: Tensor) -> Tensor:
    """Stretch a box of each image, in shares of its size, to fill it. Past the edge is black.

    On a CPU, OpenCV gives `sample_grid`'s bytes to within a grey level in a fifth of the time.
    """
    if not images.is_cpu:
        return sample_grid(images, top, left, height, width)
    rows, columns = images.shape[2:]
    sources, crops = images.numpy(), np.empty(images.shape, np.uint8)
    for source, crop, (y, x, h, w) in zip(
        sources, crops, torch.stack([top, left, height, width], 1).tolist()
    ):
        to_source = np.array([[w, 0, x * columns + (w - 1) / 2], [0, h, y * rows + (h - 1) / 2]])
        for plane, target in zip(source, crop):
            cv2.warpAffine(plane, to_source, (columns, rows), target, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return torch.from_numpy(crops)


@cache
def noise_bank(rows: int, columns: int, device: torch.device) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    noise = 114 + 58 * torch.randn(NOISE_IMAGES, 3, rows, columns, generator=generator)  # ImageNet's spread
    return noise.clamp(0, 255).byte().to(device)


def erased_view(images: Tensor, draws: Tensor, area: Range) -> Tensor:
    """I_erasing: one box filled with noise."""
    noise = noise_bank(*images.shape[2:], images.device).index_select(0, (draws[:, 4] * NOISE_IMAGES).long())
    return blend(images, noise, box_mask(images, draws, area))


def cropped_view(images: Tensor, draws: Tensor, area: Range) -> Tensor:
    """I_cropping: an `area` share of the padded image, stretched to full size."""
    pad_y = CROP_PADDING
    pad_x = CROP_PADDING * images.shape[2] / images.shape[3]
    top, left, height, width = random_box(draws, area, CROP_ASPECT)
    tall, wide = 1 + 2 * pad_y, 1 + 2 * pad_x
    return resized_crop(images, top * tall - pad_y, left * wide - pad_x, height * tall, width * wide)


def shifted(images: Tensor, draws: Tensor) -> Tensor:
    """`random_crop`: half of the images are enlarged by an eighth and cropped back."""
    slack = half_of_them(draws).flatten() / 9
    return resized_crop(images, draws[:, 0] * slack, draws[:, 1] * slack, 1 - slack, 1 - slack)


def jittered(images: Tensor, draws: Tensor) -> Tensor:
    """`color_jitter`: brightness by up to 20% and contrast by up to 15%."""
    brightness, contrast = between(draws[:, 0], (0.8, 1.2)), between(draws[:, 1], (0.85, 1.15))
    bright = images * brightness[:, None, None, None]
    grey = bright.mean(dim=(1, 2, 3), keepdim=True)
    return grey.lerp(bright, contrast[:, None, None, None]).round_().clamp_(0, 255).byte()


@dataclass(frozen=True)
class Views:
    """Applies torchreid's `transforms` to each source image and then, if `three`, makes its views."""

    transforms: tuple[str, ...] = ("random_flip",)
    three: bool = True
    erase_area: Range = (0.02, 0.33)
    crop_area: Range = (0.3, 1.0)

    def __post_init__(self) -> None:
        for name in self.transforms:
            check_name("transform", name, TRANSFORMS)
        for key, area in (("erase_area", self.erase_area), ("crop_area", self.crop_area)):
            if len(area) != 2 or not 0 < area[0] <= area[1] <= 1:
                raise UserError(f"msga.{key} must be [least, most], both in (0, 1], not {list(area)}.")

    @property
    def count(self) -> int:
        return 3 if self.three else 1

    def __call__(self, images: Tensor, draws: Tensor, donors: Tensor | None = None) -> list[Tensor]:
        """Images [B, 3, H, W] and draws [B, NUM_DRAWS] to `count` such batches.

        `donors` are other training images, which `random_patch` cuts its patches from.
        """
        flip, shift, patch, jitter, erase, erased, cropped = draws.split(DRAWS_EACH, dim=1)
        if "random_flip" in self.transforms:
            images = blend(images, images.flip(3), half_of_them(flip))
        if "random_crop" in self.transforms:
            images = shifted(images, shift)
        if "random_patch" in self.transforms and donors is not None:
            images = blend(images, donors, box_mask(images, patch, (0.01, 0.5)) * half_of_them(patch))
        if "color_jitter" in self.transforms:
            images = jittered(images, jitter)
        if "random_erase" in self.transforms:
            grey = torch.full_like(images, 140)  # about what torchreid's fill is, before normalisation
            images = blend(images, grey, box_mask(images, erase, (0.02, 0.4)) * half_of_them(erase))
        if not self.three:
            return [images]
        return [
            images,
            erased_view(images, erased, self.erase_area),
            cropped_view(images, cropped, self.crop_area),
        ]
