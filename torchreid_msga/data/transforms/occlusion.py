"""Occlusion augmentation: other people, real cut-outs and generated shapes, and patches that hide nothing."""

from dataclasses import dataclass, field
from itertools import accumulate
from typing import ClassVar

import torch
from torch import Tensor

from ...errors import UserError, check_name
from . import occluders
from .batch import ImageBatch
from .cutouts import Cutouts
from .geometry import between, blend
from .occluders import FIELD, SHAPES, TEXTURES, Draws, Kinds

MOST_HIDDEN = 0.65
CUTOUT_SHARE = 0.5  # of the occluders that are not people, where there are cut-outs


def _one_of(kinds: Kinds, uniform: Tensor, *inputs: Tensor | Draws) -> Tensor:
    """For each image, the result of one of `kinds`, chosen by their weights."""
    functions, weights = zip(*kinds.values())
    result = functions[0](*inputs)
    position = uniform.view(-1, *[1] * (result.ndim - 1)) * sum(weights)
    for function, start in zip(functions[1:], accumulate(weights)):
        result = torch.where(position >= start, function(*inputs), result)
    return result


@dataclass(frozen=True)
class RandomOcclusion:
    """Puts a `share` of the images behind an occluder.

    Args:
        people: the share of the occluders that are other training images' people.
        harmless: the share of the images that get an occluder's seam but stay in sight: the patch is the
            image itself, a little shifted and brightened. The model cannot then go by seams.
        without: names of shapes and textures to hold out.
        cutouts: real objects to paste, and photos to fill shapes with.
    """

    share: float
    people: float = 0.2
    harmless: float = 0.0
    without: tuple[str, ...] = ()
    cutouts: Cutouts = field(default_factory=Cutouts)
    num_draws: ClassVar[int] = 27

    def __post_init__(self) -> None:
        for name in self.without:
            check_name("kind in msga.occluders_without", name, [*SHAPES, *TEXTURES, "figure", "pedestrian"])
        if not self._kept(SHAPES) or not self._kept(TEXTURES):
            raise UserError("msga.occluders_without must leave a shape, and photo or texture to fill it.")

    def _kept(self, kinds: Kinds) -> Kinds:
        return {name: kind for name, kind in kinds.items() if name not in self.without}

    def __call__(self, batch: ImageBatch, draws: Tensor) -> ImageBatch:
        assert batch.donors is not None
        chosen, kind, shape, texture, ragged, outline, soft, which, *rest = draws[:, :, None, None].unbind(1)
        place, look, size = tuple(rest[:6]), tuple(rest[6:]), batch.images.shape[2:]
        people = 0.0 if "figure" in self.without else self.people
        person = kind < people

        coarse = (*occluders.coordinates(FIELD, draws), place)
        inside = (
            _one_of(self._kept(SHAPES), shape, *coarse)
            + occluders.cloud(outline) * (ragged - 0.5).relu() / 12
        )
        inside = torch.where(person, occluders.silhouette(*coarse) + occluders.cloud(outline) / 150, inside)
        excess = inside.flatten(1).kthvalue(round((1 - MOST_HIDDEN) * inside[0].numel())).values.relu()
        inside = (inside - excess[:, None, None]) * between(soft, (40, 150)) + 0.5
        mask = occluders.enlarged(inside, size).clamp_(0, 1)

        y, x = occluders.coordinates(size, draws)
        photos = self.cutouts.photos_for(which)
        cover = _one_of(self._kept(TEXTURES), texture, batch.donors if photos is None else photos, y, x, look)
        if people and "pedestrian" not in self.without:
            cover = torch.where(person[:, None], occluders.pedestrian(batch.donors, y, x, place), cover)
        if (placed := self.cutouts.placed(which, y, x, place)) is not None:
            real = (kind >= 1 - CUTOUT_SHARE * (1 - people))[:, None]
            cover, mask = torch.where(real, placed[0], cover), torch.where(real, placed[1], mask)

        if self.harmless:
            down, right = between(look[0], (-0.03, 0.03)), between(look[1], (-0.02, 0.02))
            itself = occluders.warped(batch.images, 2 * (y + down), 4 * (x + right))
            itself *= between(look[2], (0.8, 1.25))[:, None]
            batch = batch.retouch(blend(batch.images, itself, mask * (chosen >= 1 - self.harmless)[:, None]))
        return batch.paste(cover, mask * (chosen < self.share)[:, None])
