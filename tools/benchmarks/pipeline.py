"""From JPEG files to batches of three views."""

import contextlib
import io
import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import cv2
import torch
import torchvision.transforms as T

from torchreid_msga import MSGADataManager

from . import Counted, Options, Row, _runs
from ._drawn import IDENTITIES, SHOTS, drawn_market

BATCH = 32


def one_epoch(loader: Iterable) -> Counted:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    return Counted(lambda: sum(1 for _ in loader), 3 * IDENTITIES * SHOTS).warmed_up()


def cpu_root(options: Options) -> str:
    return str(drawn_market(replace(options, device="cpu")))


def our_views(options: Options) -> Counted:
    with contextlib.redirect_stdout(io.StringIO()):
        data = MSGADataManager(
            cpu_root(options), "market1501", batch_size_train=BATCH, workers=0, use_gpu=False
        )
    return one_epoch(data.train_loader)


def torchreid_views(options: Options) -> Counted:
    """Its loader and transforms, with the image read, resized and flipped once for all three views."""
    from torchreid.data import ImageDataManager
    from torchreid.data.transforms import RandomErasing

    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        data = ImageDataManager(
            cpu_root(options),
            "market1501",
            batch_size_train=BATCH,
            train_sampler="RandomSampler",
            workers=0,
            use_gpu=False,
        )
    resize, flip, *rest = data.transform_tr.transforms
    finish, erase = T.Compose(rest), RandomErasing(probability=1)
    crop = T.Compose([T.Pad(30), T.RandomResizedCrop((256, 128), scale=(0.3, 1))])

    def three_views(image: Any) -> list[torch.Tensor]:
        image = flip(resize(image))
        return [finish(image), erase(finish(image)), finish(crop(image))]

    data.train_loader.dataset.transform = three_views
    return one_epoch(data.train_loader)


ROWS = [
    Row(
        "views",
        "torchreid's loader making three such views, on one core",
        "3x",
        our_views,
        torchreid_views,
        tolerance=0,  # the number of batches
    ),
    Row(
        "waiting",
        "the same steps on a batch that is already on the device",
        "under 5% of a step waiting for data on a GPU (0.95x)",
        _runs.training,
        partial(_runs.training, loading=False),
        tolerance=None,
    ),
]
