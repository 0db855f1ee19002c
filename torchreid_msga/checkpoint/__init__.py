"""Checkpoints: their formats, loading them into models, and the fingerprint of a model's features."""

from .building import build_model
from .fingerprint import fingerprint
from .format import Checkpoint, describe
from .loading import load_model, load_weights
from .torch_file import Damaged, load_file, save_file

__all__ = [
    "Checkpoint",
    "Damaged",
    "build_model",
    "describe",
    "fingerprint",
    "load_file",
    "load_model",
    "load_weights",
    "save_file",
]
