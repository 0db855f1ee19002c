"""Data sets: the published occluded ones, the user's own, and any other that torchreid knows."""

from .classes import DATASETS
from .loading import load_splits
from .splits import Record, Splits

__all__ = ["DATASETS", "Record", "Splits", "load_splits"]
