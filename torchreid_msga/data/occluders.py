"""Occluders for training: a shape, filled with part of another training photo or a generated texture.

As in views.py, all follows from each image's uniform draws, for a whole batch on the model's device.
A shape is a field over the image that is positive inside it. Lengths are in image heights, from the centre.
"""

import math
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from ..errors import UserError, check_name
from .views import between, pixel_centres

NUM_DRAWS = 24
FIELD = (32, 16)  # shapes are worked out on this grid and then enlarged
CLOUDS = 256
MOST_HIDDEN = 0.65

Draws = tuple[Tensor, ...]  # each [B, 1, 1]


def coordinates(size: tuple[int, int], like: Tensor) -> tuple[Tensor, Tensor]:
    """y [rows, 1] from -1/2 to 1/2 and x [columns] from -1/4 to 1/4, whatever the image's own aspect."""
    y, x = (pixel_centres(count, like) - 0.5 for count in size)
    return y[:, None], x / 2


def turned(y: Tensor, x: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    return y * angle.cos() - x * angle.sin(), y * angle.sin() + x * angle.cos()


@cache
def _cloud_bank(device: torch.device) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    octaves = (torch.randn(CLOUDS, 1, 2 * n, n, generator=generator) / n**0.75 for n in (2, 4, 8))
    bank = torch.stack([F.interpolate(octave, FIELD, mode="bicubic") for octave in octaves]).sum(0)[:, 0]
    return ((bank - bank.mean((1, 2), keepdim=True)) / bank.std((1, 2), keepdim=True)).to(device)


def cloud(uniform: Tensor) -> Tensor:
    """Smooth noise [B, *FIELD] with mean 0 and deviation 1."""
    return _cloud_bank(uniform.device).index_select(0, (uniform.flatten() * CLOUDS).long())


def enlarged(fields: Tensor, size: tuple[int, int]) -> Tensor:
    return F.interpolate(fields[:, None], size, mode="bilinear")[:, 0]


def wall(y: Tensor, x: Tensor, d: Draws) -> Tensor:
    """All beyond a tilted line: mostly from below, else from a side or from above."""
    quarter = (d[0] > 0.5).float() + (d[0] > 0.68) + (d[0] > 0.82)
    reach = torch.where(quarter % 2 == 0, 1.0, 0.5) * (0.5 - between(d[1], (0.2, 0.6)))
    return turned(y, x, quarter * math.pi / 2 + between(d[2], (-0.35, 0.35)))[0] - reach


def thing(y: Tensor, x: Tensor, d: Draws) -> Tensor:
    """Anything from a diamond over an ellipse to a box, turned any way."""
    along, across = turned(y - between(d[0], (-0.4, 0.5)), x - between(d[1], (-0.25, 0.25)), d[2] * math.pi)
    along, across, power = (
        along / between(d[3], (0.18, 0.45)),
        across / between(d[4], (0.12, 0.28)),
        8 ** d[5],
    )
    return (1 - (along.abs() ** power + across.abs() ** power) ** (1 / power)) / 5


def _place_of_passer_by(d: Draws) -> tuple[Tensor, Tensor]:
    return between(d[0], (-0.05, 0.4)), (d[1] - 0.5).sign() * between(d[2], (0.11, 0.25))


def figure(y: Tensor, x: Tensor, d: Draws) -> Tensor:
    """A head and body, off the centre."""
    down, right = _place_of_passer_by(d)
    y, x = y - down, x - right
    head = 0.08 - torch.hypot(y + 0.4, x)
    body = 1 - (((y - 0.1) / 0.45).abs() ** 3 + (x / between(d[3], (0.13, 0.2))).abs() ** 3) ** (1 / 3)
    return torch.maximum(head, body / 5)


def bars(y: Tensor, x: Tensor, d: Draws) -> Tensor:
    """From one pole to a fence."""
    period = between(d[0], (0.14, 0.7))
    phase = turned(y, x, d[1] * math.pi)[0] / period + d[2]
    return period * (between(d[3], (0.1, 0.24)) - (phase % 1 - 0.5).abs())


def blots(y: Tensor, x: Tensor, d: Draws) -> Tensor:
    """Ragged patches, as of foliage."""
    return (cloud(d[0]) - between(d[1], (0.0, 0.8))) / 10


def _warped(donors: Tensor, y: Tensor, x: Tensor) -> Tensor:
    grid = torch.stack(torch.broadcast_tensors(4 * x, 2 * y), dim=-1)
    return F.grid_sample(donors.float(), grid, padding_mode="reflection", align_corners=False)


def photo(donors: Tensor, y: Tensor, x: Tensor, d: Draws) -> Tensor:
    """Any part of the other photo, turned and enlarged."""
    zoom = between(d[3], (0.3, 1.1))
    y, x = turned(y * zoom, x * zoom, d[4] * 2 * math.pi)
    return _warped(donors, y + d[5] - 0.5, x + (d[6] - 0.5) / 2)


def pedestrian(donors: Tensor, y: Tensor, x: Tensor, d: Draws) -> Tensor:
    """The other photo's person, upright, where `figure` stands."""
    down, right = _place_of_passer_by(d)
    return _warped(donors, y - down, x - right)


def texture(donors: Tensor, y: Tensor, x: Tensor, d: Draws) -> Tensor:
    """Two colours, mixed by clouds, stripes or checks, from nearly flat to hard-edged."""
    along, across = turned(y, x, d[3] * math.pi)
    waves = (along * between(d[4], (10, 150))).sin() * (across * 150 * (2 * d[5] - 1).relu()).cos()
    pattern = waves * (2 * d[6] - 0.7).relu() + enlarged(cloud(d[7]), (len(y), len(x))) / 2
    mix = (pattern * 30 ** d[8] / 3).sigmoid()[:, None]
    colours = torch.stack(d[9:15], dim=1).unflatten(1, (2, 3))
    colours = 255 * colours[:, :, :1].lerp(colours, d[15][:, None, None])  # many are near grey
    return colours[:, 0].lerp(colours[:, 1], mix)


SHAPES: dict[str, Callable[..., Tensor]] = {f.__name__: f for f in (wall, thing, figure, bars, blots)}
FILLINGS: dict[str, Callable[..., Tensor]] = {f.__name__: f for f in (photo, pedestrian, texture)}
SHARES = {"wall": 4, "thing": 2, "figure": 2, "bars": 1, "blots": 1, "photo": 3, "texture": 2}


def _choice(uniform: Tensor, names: list[str]) -> Tensor:
    """An index into `names`, by their `SHARES`."""
    shares = [SHARES[name] for name in names]
    return sum((uniform * sum(shares) >= sum(shares[:i]) for i in range(1, len(names))), 0 * uniform.long())


def _picked(options: list[Tensor], index: Tensor) -> Tensor:
    return torch.stack(options)[index.flatten(), torch.arange(len(index), device=index.device)]


def _kept(kinds: dict, without: tuple[str, ...]) -> list[str]:
    return [name for name in kinds if name in SHARES and name not in without]


def check_without(without: tuple[str, ...]) -> None:
    for name in without:
        check_name("kind in msga.occluders_without", name, SHAPES | FILLINGS)
    if not _kept(SHAPES, without) or not _kept(FILLINGS, without):
        raise UserError("msga.occluders_without must leave a shape, and photo or texture to fill it.")


def draw(donors: Tensor, draws: Tensor, without: tuple[str, ...] = ()) -> tuple[Tensor, Tensor]:
    """An occluder for each of the training images `donors` [B, 3, H, W], from draws [B, NUM_DRAWS].

    Returns its colours [B, 3, H, W] from 0 to 255, and its opacity [B, H, W] from 0 to 1.
    """
    shape, filling, ragged, outline, soft, *rest = draws[:, :, None, None].unbind(1)
    shapes, fillings = _kept(SHAPES, without), _kept(FILLINGS, without)
    size, shape = (donors.shape[2], donors.shape[3]), _choice(shape, shapes)

    y, x = coordinates(FIELD, donors)
    field = _picked([SHAPES[name](y, x, rest[:6]) for name in shapes], shape)
    field = field + cloud(outline) * (ragged - 0.5).relu() / 12
    too_much = field.flatten(1).kthvalue(round((1 - MOST_HIDDEN) * field[0].numel())).values.relu()
    opacity = (enlarged(field - too_much[:, None, None], size) * between(soft, (30, 150))).clamp_(0, 1)

    inputs = donors, *coordinates(size, donors), (*rest[:3], *rest[6:])  # a figure shares its place
    cover = _picked([FILLINGS[name](*inputs) for name in fillings], _choice(filling, fillings))
    if "figure" in shapes and "pedestrian" not in without:
        cover = torch.where((shape == shapes.index("figure"))[:, None], pedestrian(*inputs), cover)
    return cover, opacity
