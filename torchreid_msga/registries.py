"""Read access to the private registries of torchreid. Only `host` adds to them."""

from collections.abc import Callable
from typing import Any

import torchreid


def model_factories() -> dict[str, Callable[..., Any]]:
    """The live table behind `torchreid.models.build_model`."""
    return vars(torchreid.models)["__model_factory"]


def image_datasets() -> dict[str, type]:
    """The live table behind `torchreid.data.register_image_dataset`."""
    return vars(torchreid.data.datasets)["__image_datasets"]
