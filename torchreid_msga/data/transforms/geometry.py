"""Boxes, masks and resampling for a whole batch. Lengths are shares of the image's height and width."""

import math

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

ERASE_ASPECT = (0.3, 3.3)

Range = tuple[float, float]
Boxes = tuple[Tensor, Tensor, Tensor, Tensor]  # top, left, height and width, each [B]


def between(draws: Tensor, limits: Range) -> Tensor:
    return limits[0] + draws * (limits[1] - limits[0])


def random_box(draws: Tensor, area: Range, aspect: Range) -> Boxes:
    """A box inside the unit square, from draws [B, 4]."""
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
    """Bytes: `images` where `mask` is 0 and `other` where it is 1. A float mask may lie between."""
    if mask.is_floating_point():
        return images.float().lerp_(other.float(), mask).round_().clamp_(0, 255).byte()
    return (other - images).mul_(mask).add_(images)  # on a CPU, several times as fast as torch.where


def sample_grid(images: Tensor, boxes: Boxes, pad: bool = True) -> Tensor:
    """`resized_crop` for a whole batch at once."""
    (rows, columns), (top, left, height, width) = images.shape[2:], boxes
    y = 2 * (top[:, None] + height[:, None] * pixel_centres(rows, images)) - 1
    x = 2 * (left[:, None] + width[:, None] * pixel_centres(columns, images)) - 1
    grid = torch.stack(torch.broadcast_tensors(x[:, None, :], y[:, :, None]), dim=-1)
    mode = "zeros" if pad else "reflection"
    return F.grid_sample(images.float(), grid, padding_mode=mode, align_corners=False).round_().byte()


def resized_crop(images: Tensor, boxes: Boxes, pad: bool = True) -> Tensor:
    """Stretch a box of each image to fill it. Past the edge is black, or without `pad` a mirror image.

    On a CPU, OpenCV gives `sample_grid`'s bytes to within a grey level in a fifth of the time.
    """
    if not images.is_cpu:
        return sample_grid(images, boxes, pad)
    rows, columns = images.shape[2:]
    flags, border = (
        cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        cv2.BORDER_CONSTANT if pad else cv2.BORDER_REFLECT,
    )
    sources, crops = images.numpy(), np.empty(images.shape, np.uint8)
    for source, crop, (y, x, h, w) in zip(sources, crops, torch.stack(boxes, 1).tolist()):
        to_source = np.array([[w, 0, x * columns + (w - 1) / 2], [0, h, y * rows + (h - 1) / 2]])
        for plane, target in zip(source, crop):
            cv2.warpAffine(plane, to_source, (columns, rows), target, flags, border)
    return torch.from_numpy(crops)
