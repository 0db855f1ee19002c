"""The one batch type that augmentations work on, and what a step is."""

from dataclasses import dataclass, replace
from typing import ClassVar, Protocol

import torch
from torch import Tensor

from .geometry import Boxes, blend, resized_crop


@dataclass(frozen=True)
class ImageBatch:
    """Training images, and what is known of what they show. Steps change it only through its methods,
    each of which keeps `visible` and `frames` true.

    Attributes:
        images: bytes [B, 3, H, W].
        visible: the visibility mask, bytes [B, 1, H, W]: 255 where a pixel shows the source image, 0 where
            it shows an occluder or padding. None if the model has no use for it.
        frames: [B, 4], the top, left, height and width of the part of the source image that is shown.
        donors: other training images [B, 3, H, W], which occluders and patches are cut from.
    """

    images: Tensor
    visible: Tensor | None = None
    frames: Tensor | None = None
    donors: Tensor | None = None

    @classmethod
    def of(cls, images: Tensor, donors: Tensor | None = None, *, track: bool = True) -> "ImageBatch":
        """Whole, unoccluded images. Without `track` there is no mask to keep."""
        if not track:
            return cls(images, donors=donors)
        frames = (torch.arange(4, device=images.device) // 2).float().expand(len(images), 4)
        return cls(images, torch.full_like(images[:, :1], 255), frames, donors)

    def flip(self, chosen: Tensor) -> "ImageBatch":
        """Mirror the images where `chosen` [B] is true."""
        mask = chosen.byte()[:, None, None, None]
        batch = replace(self, images=blend(self.images, self.images.flip(3), mask))
        if self.visible is None or self.frames is None:
            return batch
        top, left, height, width = self.frames.T
        frames = torch.stack([top, torch.where(chosen, 1 - left - width, left), height, width], dim=1)
        return replace(batch, visible=blend(self.visible, self.visible.flip(3), mask), frames=frames)

    def crop(self, boxes: Boxes, *, pad: bool = True) -> "ImageBatch":
        """Stretch a box of each image to fill it. Past the edge is black, or without `pad` a mirror image."""
        batch = replace(self, images=resized_crop(self.images, boxes, pad))
        if self.visible is None or self.frames is None:
            return batch
        inner, (corner, size) = torch.stack(boxes, dim=1), self.frames.chunk(2, dim=1)
        frames = torch.cat([corner + size * inner[:, :2], size * inner[:, 2:]], dim=1)
        return replace(batch, visible=resized_crop(self.visible, boxes, pad), frames=frames)

    def paste(self, texture: Tensor, mask: Tensor) -> "ImageBatch":
        """Hide the images behind `texture` [B, 3, H, W] where `mask` [B, 1, H, W], from 0 to 1, says."""
        visible = None if self.visible is None else blend(self.visible, torch.zeros_like(self.visible), mask)
        return replace(self, images=blend(self.images, texture, mask), visible=visible)

    def retouch(self, images: Tensor) -> "ImageBatch":
        """Take `images`, from 0 to 255, which show the same things in the same places."""
        return replace(
            self, images=images if images.dtype == torch.uint8 else images.round().clamp_(0, 255).byte()
        )


class Step(Protocol):
    """An augmentation. It draws no random number: each image brings its own uniform `draws`
    [B, num_draws], so that the result does not depend on its batch, worker or rank."""

    num_draws: ClassVar[int]

    def __call__(self, batch: ImageBatch, draws: Tensor) -> ImageBatch: ...
