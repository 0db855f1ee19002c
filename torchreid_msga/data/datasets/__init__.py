"""Data sets: the published occluded ones, the user's own, and any other that torchreid knows."""

from .classes import DATASETS
from .loading import load_splits
from .splits import Record, Splits
from .trained import Trained

__all__ = ["DATASETS", "Record", "Splits", "Trained", "load_splits"]
