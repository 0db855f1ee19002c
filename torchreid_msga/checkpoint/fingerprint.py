"""A hash of all that decides a model's features. Indexes store it, so it must never change."""

import hashlib

from ..config import DEFAULTS
from ..data.preprocessing import Preprocessing
from ..models import ReIDModel
from .loading import FIXED_OPTIONS

# Hashed by position. Any other option counts by name, and only where it is not at its default.
_POSITIONAL = (
    "backbone",
    "depth",
    "stride",
    "layers",
    "heads",
    "literal",
    "parts",
    "part_graph",
    "camera_weight",
)


def fingerprint(model: ReIDModel, preprocessing: Preprocessing) -> str:
    """It ignores the file's name, the optimiser and the classifier."""
    options: list[object] = [model.name]  # pcb_p4 and pcb_p6, say, can load the same weights
    if model.options:
        defaults = {key: DEFAULTS[f"msga.{key}"] for key in FIXED_OPTIONS}
        values = defaults | model.options
        others = sorted(key for key in defaults.keys() - _POSITIONAL if values[key] != defaults[key])
        options = [values[key] for key in _POSITIONAL] + [f"{key}={values[key]}" for key in others]
    settings = [*options, preprocessing.height, preprocessing.width, *preprocessing.mean, *preprocessing.std]
    digest = hashlib.sha256(",".join(map(str, settings)).encode())
    for key, value in sorted(model.network.state_dict().items()):
        if value.is_floating_point() and not key.startswith("classifier"):
            digest.update(value.contiguous().numpy(force=True).data)
    return digest.hexdigest()
