"""Checks what callers pass and views it as tensors, without copying large arrays."""

import warnings
from numbers import Integral

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..errors import UserError

Array = ArrayLike | Tensor


def as_matrix(values: Array, name: str) -> Tensor:
    """View `values` as a 2-D tensor of the same type, on the same device. It is never written to."""
    if not isinstance(values, Tensor):
        array = np.asarray(values)
        if any(stride < 0 for stride in array.strides):  # a reversed view, which torch cannot share
            array = array.copy()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            values = torch.from_numpy(array)
    if values.ndim != 2:
        raise UserError(
            f"The {name} must be a matrix with a row per image, not of shape {tuple(values.shape)}."
        )
    return values.detach()


def as_features(query: Array, gallery: Array) -> tuple[Tensor, Tensor]:
    """Return the query [Q, D] in fp32 on the device to work on, and the gallery [G, D] as it is.

    That device is a GPU if either is on one. The gallery is converted tile by tile as it is read.
    """
    query, gallery = as_matrix(query, "query features"), as_matrix(gallery, "gallery features")
    if query.shape[1] != gallery.shape[1]:
        raise UserError(
            f"Query features have {query.shape[1]} values and gallery features {gallery.shape[1]}. "
            "Extract both with the same model."
        )
    return query.to(gallery.device if query.is_cpu else query.device, torch.float32), gallery


def check_finite(values: Tensor, name: str) -> None:
    """Refuse NaN and infinity. A sum is much the quicker test, but can overflow by itself."""
    if not values.sum().isfinite() and not values.isfinite().all():
        raise UserError(
            f"The {name} hold NaN or infinity, or overflow fp32. "
            "The model has probably diverged: use an earlier checkpoint or a lower learning rate."
        )


def check_count(value: int, name: str) -> None:
    """Refuse anything but a whole number from 1 up."""
    if not isinstance(value, Integral) or value < 1:
        raise UserError(f"{name} must be a whole number of at least 1, not {value!r}.")
