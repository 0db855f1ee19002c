"""Loaders that move bytes to the model's device and finish each batch there.

They yield torchreid's batches (`img`, `pid`, `camid`, `impath`, `dsetid`), so its stock engines can
read them too, and add `cameras` for the model's camera embedding.
"""

import os
import random
from collections.abc import Iterator

import numpy as np
import torch
from torch.utils.data import DataLoader, Sampler

from .. import distributed
from ..errors import UserError
from .preprocessing import Preprocessing
from .sampler import AugmentationTripletSampler
from .samples import MODEL_DRAWS, Batch, ImageBatches, TrainingBatches

GPU_WORKERS = 8


def usable_cores() -> int:
    """The cores that this process may run on, which on a cluster are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class DeviceLoader:
    """Reads the batches listed in `plan`, as (epoch, indices), and sends them to `device`.

    With `workers` -1 a GPU gets some, and a CPU none, since they would take its cores from the model.
    """

    def __init__(
        self, dataset: ImageBatches, device: torch.device, workers: int, *, persistent: bool = False
    ) -> None:
        self.dataset, self.device = dataset, device
        self.plan: list[tuple[int, list[int]]] = []
        workers = min(GPU_WORKERS * (device.type != "cpu") if workers < 0 else workers, usable_cores())
        self.loader = DataLoader(
            dataset,
            batch_size=None,
            sampler=self.plan,
            num_workers=workers,
            pin_memory=device.type == "cuda",
            persistent_workers=persistent and workers > 0,
            generator=torch.Generator(),  # leaves the global random state, which training owns, alone
        )

    def __len__(self) -> int:
        return len(self.plan)

    def read(self, *on_device: str) -> Iterator[Batch]:
        for batch in self.loader:
            if isinstance(batch, UserError):
                raise batch
            yield batch | {
                key: batch[key].to(self.device, non_blocking=True) for key in on_device if key in batch
            }


class EvalLoader(DeviceLoader):
    """Every image once, in order. With several ranks, each takes a run of whole batches."""

    def __init__(
        self,
        dataset: ImageBatches,
        preprocessing: Preprocessing,
        *,
        batch_size: int,
        device: torch.device,
        workers: int = 0,
        sharded: bool = True,
    ) -> None:
        indices = list(range(len(dataset)))
        batches = [(0, indices[start : start + batch_size]) for start in indices[::batch_size]]
        if sharded:
            batches = distributed.own_share(batches)
        super().__init__(dataset, device, workers if len(batches) > 1 else 0)
        self.plan += batches
        self.preprocessing, self.batch_size = preprocessing, batch_size

    def __iter__(self) -> Iterator[Batch]:
        for batch in self.read("img", "cameras"):
            yield batch | {"img": self.preprocessing.normalize(batch["img"])}


def seeded_order(sampler: Sampler, seed: int, epoch: int) -> list[int]:
    """One epoch of any sampler. torchreid's draw from the global generators, which are put back after."""
    if isinstance(sampler, AugmentationTripletSampler):
        sampler.seed, sampler.epoch = seed, epoch
    states = random.getstate(), np.random.get_state()
    epoch_seed = int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0])
    with torch.random.fork_rng(devices=[]):
        random.seed(epoch_seed)
        np.random.seed(epoch_seed)
        torch.default_generator.manual_seed(epoch_seed)
        order = [int(index) for index in sampler]
    random.setstate(states[0])
    np.random.set_state(states[1])
    return order


class TrainLoader(DeviceLoader):
    """This rank's share of each global batch, with all originals first, then erased, then cropped views.

    `draws` [images, MODEL_DRAWS] are the model's random numbers. A finished pass moves to the next epoch.
    Where the views have masks, `targets` holds them [images, H, W], from 0 to 1, and their frames.
    """

    def __init__(
        self,
        dataset: TrainingBatches,
        sampler: Sampler,
        preprocessing: Preprocessing,
        *,
        batch_size: int,
        device: torch.device,
        workers: int = 0,
    ) -> None:
        if batch_size % distributed.world_size():
            raise UserError(
                f"train.batch_size {batch_size} cannot be shared evenly by {distributed.world_size()} "
                "processes. Choose a multiple of their number."
            )
        super().__init__(dataset, device, workers, persistent=True)
        self.sampler, self.views, self.preprocessing = sampler, dataset.views, preprocessing
        self.batch_size, self.seed = batch_size, dataset.seed
        self.set_epoch(0)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch
        order = seeded_order(self.sampler, self.seed, epoch)
        starts = range(0, len(order) - self.batch_size + 1, self.batch_size)
        self.plan[:] = [(epoch, distributed.own_share(order[i : i + self.batch_size])) for i in starts]

    def finish(self, batch: Batch) -> Batch:
        count, draws, used = self.views.count, batch["draws"], self.views.num_draws
        views = self.views(batch["img"], draws[:, :used], batch.get("donors"))
        masks, frames = (
            [v.visible for v in views if v.visible is not None],
            [v.frames for v in views if v.frames is not None],
        )
        return {
            "img": self.preprocessing.normalize(*(view.images for view in views)),
            **({"targets": (torch.cat(masks)[:, 0] / 255, torch.cat(frames))} if masks else {}),
            "impath": batch["impath"] * count,
            "draws": torch.cat(draws[:, used:].split(MODEL_DRAWS, dim=1)),
            **{key: batch[key].repeat(count) for key in ("pid", "camid", "dsetid", "cameras")},
        }

    def __iter__(self) -> Iterator[Batch]:
        yield from map(self.finish, self.read("img", "donors", "draws", "pid", "cameras"))
        self.set_epoch(self.epoch + 1)
