"""What a model expects of its input."""

from dataclasses import dataclass
from functools import cache

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor


@cache
def _byte_statistics(mean: tuple, std: tuple, device: torch.device) -> tuple[Tensor, Tensor]:
    """Cached, because a copy to the GPU in every step would make the host wait."""
    with torch.inference_mode(False):
        return (255 * torch.tensor([mean, std])).to(device)[:, :, None, None].unbind()  # type: ignore[return-value]


@dataclass(frozen=True)
class Preprocessing:
    """RGB images, resized to `height` x `width`, scaled to 0..1 and normalised by `mean` and `std`."""

    height: int = 256
    width: int = 128
    mean: tuple[float, ...] = IMAGENET_DEFAULT_MEAN
    std: tuple[float, ...] = IMAGENET_DEFAULT_STD

    def normalize(self, images: Tensor) -> Tensor:
        """Images [..., 3, H, W] with values 0..255 to the model's float32 input, on their device."""
        return self.normalize_(images.to(torch.float32, copy=True))

    def normalize_(self, images: Tensor) -> Tensor:
        """`normalize` in place, for float images."""
        mean, std = _byte_statistics(self.mean, self.std, images.device)
        return images.sub_(mean).div_(std)
