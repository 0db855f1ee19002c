"""Where and how a model runs, for training and inference alike: device, precision and compilation."""

from .devices import has_bf16, pick_device
from .runtime import Runtime, compile_or_eager

__all__ = ["Runtime", "compile_or_eager", "has_bf16", "pick_device"]
