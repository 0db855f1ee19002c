"""What a model expects of its input."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from PIL import Image
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor

from .images import resize_to_bytes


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

    def resize(self, images: Iterable[Image.Image]) -> Tensor:
        """RGB images to bytes [B, 3, H, W]."""
        return torch.stack([resize_to_bytes(image, self.height, self.width) for image in images])

    def normalize(self, *batches: Tensor) -> Tensor:
        """Batches [B, 3, H, W] with values 0..255 to the model's float32 input, joined, on their device."""
        first, sizes = batches[0], [len(batch) for batch in batches]
        mean, std = _byte_statistics(self.mean, self.std, first.device)
        shape = sum(sizes), *first.shape[1:]
        if first.is_cpu:  # NumPy asks for huge pages; faulting in small ones takes longer than the arithmetic
            floats = torch.from_numpy(np.empty(shape, np.float32))
        else:
            floats = first.new_empty(shape, dtype=torch.float32)
        for part, batch in zip(floats.split(sizes), batches):
            part.copy_(batch).sub_(mean).div_(std)
        return floats
