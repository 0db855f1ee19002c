"""Image files to batches of bytes. This is all that loader workers do."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from ..errors import UserError, check_name
from ..metrics.labels import are_near
from .datasets import Record, Splits
from .images import read_image, resize_to_bytes
from .transforms.views import Views

UNKNOWN_CAMERA = -1
MODEL_DRAWS = 96  # for each view; enough for a backbone of 47 blocks
PATCH = 16  # pixels
SIDES = ("top", "bottom", "left", "right")

Batch = dict[str, Any]
Camera = tuple[str, str]  # (the data set's domain, the camera's name there)


class Sample(NamedTuple):
    """torchreid's four fields, whose `camid` is for scoring, the model's own camera index, and a moment.

    Images of one identity whose moments are less than 1 apart do not count as matches.
    """

    path: str
    pid: int
    camid: int
    dsetid: int = 0
    camera: int = UNKNOWN_CAMERA
    moment: float = math.nan

    def matches(self, other: "Sample") -> bool:
        """Whether scoring counts `other` as a right answer to this query."""
        return self.pid == other.pid and self.camid != other.camid and not are_near(self.moment, other.moment)


def samples_of(splits: Splits, records: Sequence[Record], cameras: Sequence[Camera] = ()) -> list[Sample]:
    """`records` for a model that knows these `cameras`."""
    known = {name: i for i, (domain, name) in enumerate(cameras) if domain == splits.domain}
    return [
        Sample(
            *r, 0, known.get(splits.camera_of(r) or "", UNKNOWN_CAMERA), splits.moments.get(r.path, math.nan)
        )
        for r in records
    ]


class Occlusion(NamedTuple):
    """Hides a `share` of an image from one side, behind the image at `cover` turned on its side."""

    side: str
    share: float
    cover: str

    def apply(self, image: Tensor) -> Tensor:
        """Bytes [3, H, W] in and out."""
        check_name("side", self.side, SIDES)
        height, width = image.shape[1:]
        cover = resize_to_bytes(read_image(self.cover), width, height).mT
        axis = 1 if self.side in ("top", "bottom") else 2
        length = round(self.share * image.shape[axis])
        start = 0 if self.side in ("top", "left") else image.shape[axis] - length
        return image.slice_scatter(cover.narrow(axis, start, length), axis, start, start + length)


class ImageBatches(Dataset):
    """`self[epoch, indices]` is a whole batch, resized exactly as torchreid resizes test images.

    A bad file's error is returned, not raised: a DataLoader would bury its message in a traceback.
    """

    def __init__(
        self, samples: Sequence[Sample], height: int, width: int, occlusions: Sequence[Occlusion] = ()
    ) -> None:
        self.samples, self.height, self.width, self.occlusions = samples, height, width, occlusions

    def __len__(self) -> int:
        return len(self.samples)

    def image(self, index: int) -> Tensor:
        image = resize_to_bytes(read_image(self.samples[index].path), self.height, self.width)
        return self.occlusions[index].apply(image) if self.occlusions else image

    def batch(self, epoch: int, indices: Sequence[int]) -> Batch:
        paths, *numbers, _ = zip(*(self.samples[index] for index in indices))
        labels = dict(zip(("pid", "camid", "dsetid", "cameras"), map(torch.tensor, numbers)))
        return {"img": self.images(indices), "impath": list(paths), **labels}

    def images(self, indices: Sequence[int]) -> Tensor:
        return torch.stack([self.image(index) for index in indices])

    def __getitem__(self, key: tuple[int, Sequence[int]]) -> Batch | UserError:
        try:
            return self.batch(*key)
        except UserError as error:
            return error


class TrainingBatches(ImageBatches):
    """Adds each image's random numbers, a function of (seed, epoch, image), and the donors of its patches.

    Progressive resizing: in the first `small_epochs`, images are two thirds as high and wide, in whole
    patches.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        height: int,
        width: int,
        seed: int,
        views: Views,
        small_epochs: int = 0,
    ) -> None:
        super().__init__(samples, height, width)
        self.seed, self.views, self.small_epochs = seed, views, small_epochs
        self.full_size = height, width
        self.small_size = tuple(PATCH * max(1, round(2 / 3 * side / PATCH)) for side in self.full_size)

    def image(self, index: int) -> Tensor:
        """OpenCV enlarges to within a grey level of Pillow, and four times as fast. It cannot antialias."""
        image = read_image(self.samples[index].path)
        if image.width > self.width or image.height > self.height:
            return resize_to_bytes(image, self.height, self.width)
        resized = np.empty((3, self.height, self.width), np.uint8)
        for plane, target in zip(cv2.split(np.asarray(image)), resized):
            cv2.resize(plane, (self.width, self.height), target)
        return torch.from_numpy(resized)

    def batch(self, epoch: int, indices: Sequence[int]) -> Batch:
        self.height, self.width = self.small_size if epoch < self.small_epochs else self.full_size
        batch = super().batch(epoch, indices)
        generators = [np.random.default_rng([self.seed, epoch, index]) for index in indices]
        count = self.views.num_draws + self.views.count * MODEL_DRAWS
        batch["draws"] = torch.from_numpy(np.stack([rng.random(count, np.float32) for rng in generators]))
        if self.views.donors:
            batch["donors"] = self.images([int(rng.integers(len(self))) for rng in generators])
        return batch
