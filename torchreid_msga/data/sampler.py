"""Section 4.2's sampler: P identities with K images each, every image seen in three views."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from torch.utils.data import Sampler
from torchreid.data import sampler as samplers

from .. import distributed
from ..config import SAMPLER
from ..errors import UserError

log = logging.getLogger(__name__)

IDENTITY_SAMPLERS = (SAMPLER, "RandomIdentitySampler")


def check_identity_batches(identities: int, batch_size: int, num_instances: int) -> None:
    """Raise unless batches of P different identities with K images each can be drawn."""
    if batch_size % num_instances:
        raise UserError(
            f"train.batch_size {batch_size} is not a multiple of sampler.num_instances {num_instances}, "
            "which would split identities between batches. Change one of them."
        )
    needed = batch_size // num_instances
    if needed > identities:
        raise UserError(
            f"train.batch_size {batch_size} needs {needed} identities of {num_instances} images, but "
            f"there are {identities} to train on. Use train.batch_size {identities * num_instances} or less."
        )


class AugmentationTripletSampler(Sampler[int]):
    """Yields `len(self)` indices into `data_source`, in batches of P identities with K images each.

    The order is a function of the seed and the epoch. The data manager turns each index into an
    original, an erased and a cropped view, so the model sees 3 * `batch_size` images a step.
    Each pass moves on to the next epoch; `set_epoch` chooses one.

    Args:
        data_source: torchreid's (path, identity, camera, ...) tuples.
        batch_size: P * K source images.
        num_instances: K. An identity with fewer images repeats some.
    """

    def __init__(
        self, data_source: Sequence[Sequence], batch_size: int, num_instances: int = 4, seed: int = 0
    ) -> None:
        by_identity = defaultdict(list)
        for index, item in enumerate(data_source):
            by_identity[item[1]].append(index)
        check_identity_batches(len(by_identity), batch_size, num_instances)
        self.images = [np.array(indices) for indices in by_identity.values()]
        self.batch_size, self.num_instances, self.seed, self.epoch = batch_size, num_instances, seed, 0
        self.identities_per_batch = batch_size // num_instances

        # An identity has a group of K for each K images, but can be in each batch only once.
        groups = np.array([max(1, round(len(images) / num_instances)) for images in self.images])
        batches = int(groups.sum()) // self.identities_per_batch
        while (fitting := int(groups.clip(max=batches).sum()) // self.identities_per_batch) < batches:
            batches = fitting
        self.num_batches, self.groups = batches, groups.clip(max=batches)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.num_batches * self.batch_size

    def __iter__(self) -> Iterator[int]:
        rng = np.random.default_rng([self.seed, self.epoch])
        self.epoch += 1
        groups = [
            np.resize(rng.permutation(images), (count, self.num_instances))
            for images, count in zip(self.images, self.groups)
        ]
        owners = np.repeat(np.arange(len(groups)), self.groups)
        used = rng.permutation(owners)[: self.num_batches * self.identities_per_batch]
        left = np.bincount(used, minlength=len(groups))
        order: list[int] = []
        for batches_left in range(self.num_batches, 0, -1):
            # Draw identities in proportion to their groups left, those due in every batch first.
            urgency = left / rng.exponential(size=len(left))
            urgency[left == batches_left] = np.inf
            chosen = np.sort(
                np.argpartition(-urgency, self.identities_per_batch - 1)[: self.identities_per_batch]
            )
            left[chosen] -= 1
            for identity in chosen:
                order += groups[identity][left[identity]].tolist()
        return iter(order)


def build_sampler(
    samples: Sequence[Sequence], name: str, batch_size: int, **sizes: int
) -> tuple[Sampler, int]:
    """Any sampler that torchreid knows, and its batch size, which is lowered if identities are too few."""
    identities, shots = len({sample[1] for sample in samples}), sizes["num_instances"]
    if identities < 2:
        raise UserError("The training split holds one identity. Add at least one more.")
    if identities == len(samples):
        raise UserError(
            f"Each of the {identities:,} training images has an identity of its own, so there is nothing to "
            "match. Check which column or folder names the person."
        )
    if name in IDENTITY_SAMPLERS:
        fitting = identities - identities % distributed.world_size()
        if batch_size > identities * shots and fitting > 1:
            batch_size = fitting * shots
            log.info(
                f"=> There are only {identities} identities to train on, so batches have {batch_size} images"
            )
        check_identity_batches(identities, batch_size, shots)
    elif batch_size > len(samples):
        raise UserError(
            f"train.batch_size {batch_size} is more than the {len(samples)} training images. Lower it."
        )
    try:
        return samplers.build_train_sampler(samples, name, batch_size=batch_size, **sizes), batch_size
    except (AssertionError, ValueError) as error:
        raise UserError(
            f"{name} cannot fill train.batch_size {batch_size} evenly from this data. "
            "Change it, sampler.num_cams or sampler.num_datasets."
        ) from error
