"""Generated occluders: a mask of some shape, and a texture to fill it.

A shape is a field over the image that is positive inside it. Lengths are in image heights, from the centre.
"""

import math
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from .geometry import between, pixel_centres

FIELD = (48, 24)  # shapes are worked out on this grid and then enlarged
CLOUDS = 256

Draws = tuple[Tensor, ...]  # each [B, 1, 1]


def coordinates(size: tuple[int, ...], like: Tensor) -> tuple[Tensor, Tensor]:
    """y [rows, 1] from -1/2 to 1/2 and x [columns] from -1/4 to 1/4, whatever the image's own aspect."""
    y, x = (pixel_centres(count, like) - 0.5 for count in size)
    return y[:, None], x / 2


def rotated(y: Tensor, x: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    cos, sin = angle.cos(), angle.sin()
    return y * cos - x * sin, y * sin + x * cos


@cache
def _cloud_bank(device: torch.device) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    octaves = (torch.randn(CLOUDS, 1, 2 * n, n, generator=generator) / n**0.75 for n in (2, 4, 8))
    bank = torch.stack([F.interpolate(octave, FIELD, mode="bicubic") for octave in octaves]).sum(0)[:, 0]
    return ((bank - bank.mean((1, 2), keepdim=True)) / bank.std((1, 2), keepdim=True)).to(device)


def cloud(uniform: Tensor) -> Tensor:
    """Smooth noise [B, *FIELD] with mean 0 and deviation 1."""
    return _cloud_bank(uniform.device).index_select(0, (uniform.flatten() * CLOUDS).long())


def enlarged(fields: Tensor, size: tuple[int, ...]) -> Tensor:
    return F.interpolate(fields[:, None], size, mode="bilinear")


def warped(images: Tensor, y: Tensor, x: Tensor, padding: str = "reflection") -> Tensor:
    """`images` [B, C, H, W] at the places y and x, each of which runs from -1 to 1 over them."""
    grid = torch.stack(torch.broadcast_tensors(x, y), dim=-1)
    return F.grid_sample(images.float(), grid, padding_mode=padding, align_corners=False)


def half_plane(y: Tensor, x: Tensor, d: Draws) -> Tensor:
    """All beyond a tilted line: mostly from below, else from a side or from above."""
    quarter = (d[0] > 0.5).float() + (d[0] > 0.68) + (d[0] > 0.82)
    reach = torch.where(quarter % 2 == 0, 1.0, 0.5) * (0.5 - between(d[1], (0.2, 0.6)))
    return rotated(y, x, quarter * math.pi / 2 + between(d[2], (-0.35, 0.35)))[0] - reach


def superellipse(y: Tensor, x: Tensor, d: Draws) -> Tensor:
    """Anything from a diamond over an ellipse to a box, at any angle."""
    along, across = rotated(y - between(d[0], (-0.4, 0.5)), x - between(d[1], (-0.25, 0.25)), d[2] * math.pi)
    along, across = along / between(d[3], (0.18, 0.45)), across / between(d[4], (0.12, 0.28))
    power = 8 ** d[5]
    return (1 - (along.abs() ** power + across.abs() ** power) ** (1 / power)) / 5


def on_passer_by(y: Tensor, x: Tensor, d: Draws) -> tuple[Tensor, Tensor]:
    """The same places on a person in front, who is larger and stands to one side, or else lower."""
    scale, aside = between(d[3] ** 2, (1.0, 1.7)), d[2]
    head_top = between(d[0], (-0.62, -0.3)) + 0.5 * (0.4 - aside).relu()
    right = (d[1] - 0.5).sign() * between(aside, (0.05, 0.22)) * scale
    return (y - head_top) / scale - 0.5, (x - right) / scale


def silhouette(y: Tensor, x: Tensor, d: Draws) -> Tensor:
    """A passer-by's head, trunk and legs, narrow enough to leave out most of their own background."""
    y, x = on_passer_by(y, x, d)
    width, x = between(d[4], (0.115, 0.165)), x.abs()
    head = 0.06 - torch.hypot(0.75 * (y + 0.39), x)
    trunk = (1 - (((y + 0.1) / 0.23).abs() ** 4 + (x / width) ** 4) ** 0.25) * width
    legs = 0.062 - y / 25 - (x - 0.045 - y * d[5] / 9).abs() - (-y).relu() - (y - 0.44).relu()
    return head.maximum(trunk).maximum(legs)


def bars(y: Tensor, x: Tensor, d: Draws) -> Tensor:
    """From one pole to a fence."""
    period = between(d[0], (0.14, 0.7))
    phase = rotated(y, x, d[1] * math.pi)[0] / period + d[2]
    return period * (between(d[3], (0.1, 0.24)) - (phase % 1 - 0.5).abs())


def blots(y: Tensor, x: Tensor, d: Draws) -> Tensor:
    """Ragged patches, as of foliage."""
    return (cloud(d[0]) - between(d[1], (0.0, 0.8))) / 10


def photo(photos: Tensor, y: Tensor, x: Tensor, d: Draws) -> Tensor:
    """Any part of another photo, rotated and enlarged."""
    zoom = between(d[0], (0.3, 1.1))
    y, x = rotated(y * zoom, x * zoom, d[1] * 2 * math.pi)
    return warped(photos, 2 * (y + d[2]) - 1, 2 * x * photos.shape[2] / photos.shape[3] + 2 * d[3] - 1)


def pattern(photos: Tensor, y: Tensor, x: Tensor, d: Draws) -> Tensor:
    """Two colours, mixed by clouds, stripes or checks, from nearly flat to hard-edged."""
    along, across = rotated(y, x, d[0] * math.pi)
    waves = (along * between(d[1], (10, 150))).sin() * (across * 150 * (2 * d[2] - 1).relu()).cos()
    field = (waves * (2 * d[3] - 0.7).relu())[:, None] + enlarged(cloud(d[4]), (len(y), len(x))) / 2
    mix = (field * 30 ** d[5][:, None] / 3).sigmoid()
    colours = torch.stack(d[6:12], dim=1).unflatten(1, (2, 3))
    colours = 255 * colours[:, :, :1].lerp(colours, d[12][:, None, None])  # many are near grey
    return colours[:, 0].lerp(colours[:, 1], mix)


def pedestrian(donors: Tensor, y: Tensor, x: Tensor, d: Draws) -> Tensor:
    """Another training image's person, where `silhouette` stands."""
    y, x = on_passer_by(y, x, d)
    return warped(donors, 2 * y, 3.6 * x)


# By their names in msga.occluders_without, with their weights. A `figure` has a share of its own.
Kinds = dict[str, tuple[Callable[..., Tensor], int]]
SHAPES: Kinds = {"wall": (half_plane, 4), "thing": (superellipse, 2), "bars": (bars, 1), "blots": (blots, 1)}
TEXTURES: Kinds = {"photo": (photo, 3), "texture": (pattern, 2)}
