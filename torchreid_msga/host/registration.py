"""What `import torchreid_msga` adds to torchreid: models, data sets and the sampler."""

from typing import Any

import torch
import torchreid
from torchreid.data import datamanager, sampler

from ..config import SAMPLER
from ..data.datasets import DATASETS
from ..data.manager import MSGADataManager
from ..data.sampler import AugmentationTripletSampler
from ..models import MODELS
from ..registries import image_datasets, model_factories

_build_stock_sampler = sampler.build_train_sampler


def build_train_sampler(
    data_source: list, train_sampler: str, batch_size: int = 32, num_instances: int = 4, **options: Any
) -> torch.utils.data.Sampler:
    """torchreid's function of this name, with our sampler, seeded by `set_random_seed`."""
    if not data_source:  # a test-only source: torchreid builds a training loader all the same
        return torch.utils.data.SequentialSampler(data_source)
    if train_sampler == SAMPLER:
        return AugmentationTripletSampler(data_source, batch_size, num_instances, torch.initial_seed())
    return _build_stock_sampler(data_source, train_sampler, batch_size, num_instances, **options)


class ImageDataManager(datamanager.ImageDataManager):
    """torchreid's, unless it is asked for our sampler, whose views only `MSGADataManager` can make."""

    def __new__(cls, *args: Any, **options: Any) -> Any:
        if options.get("train_sampler") == SAMPLER:
            if cls is not ImageDataManager:
                raise TypeError(f"{cls.__name__} cannot make {SAMPLER}'s views; subclass MSGADataManager")
            return MSGADataManager(*args, **options)
        return super().__new__(cls)


def register() -> None:
    model_factories().update(MODELS)
    for name, dataset in DATASETS.items():
        if name not in image_datasets():  # a user's own class of that name stays
            torchreid.data.register_image_dataset(name, dataset)
    sampler.AVAI_SAMPLERS.append(SAMPLER)
    sampler.build_train_sampler = datamanager.build_train_sampler = build_train_sampler
    torchreid.data.ImageDataManager = ImageDataManager
