"""From settings to data manager, model, optimiser and engine. `train`, `test` and main.py all build here."""

from .engine import MSGAEngine
from .experiment import Experiment
from .settings import resolve

__all__ = ["Experiment", "MSGAEngine", "resolve"]
