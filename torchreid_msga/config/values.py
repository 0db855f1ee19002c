"""Turning what users type into checked values."""

import math
from typing import Any

import yaml

from ..errors import UserError, check_name
from ..models import MODELS
from .sources import DEFAULTS, Config

CHOICES = {
    "data.type": ("image", "video"),
    "loss.name": ("softmax", "triplet"),
    "msga.aggregation": ("dense", "scatter"),
    "test.dist_metric": ("euclidean", "cosine"),
    "train.compile": ("auto", "true", "false"),
}
MSGA_ONLY = (
    "train.grad_checkpointing",
    "train.layer_decay",
    "msga.backbone_weights",
    "msga.parts",
    "train.small_share",
)
MINIMUM = {  # of a number, or of each in a list; all other numbers are 0 or more
    "test.eval_freq": -1,
    "train.batch_size": 2,
    **dict.fromkeys(("data.height", "data.width"), 16),
    **dict.fromkeys(("test.batch_size", "test.ranks", "test.visrank_topk", "sampler.num_instances"), 1),
    **dict.fromkeys(("train.print_freq", "train.keep_checkpoints", "train.stepsize"), 1),
    **dict.fromkeys(("data.norm_std", "msga.logit_scale"), 1e-6),
}


def _convert(value: Any, like: Any) -> Any:
    if isinstance(like, str):
        if isinstance(value, list):
            raise TypeError
        return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    if isinstance(value, str):
        value = yaml.safe_load(f"[{value[1:-1]}]" if value.startswith("(") else value)
    if isinstance(like, list | tuple):
        items = value if isinstance(value, list | tuple) else [] if value is None else [value]
        return [_convert(item, like[0]) if like else item for item in items]
    if isinstance(like, bool):
        return {False: False, True: True}[value]  # 0 and 1 too
    if not isinstance(like, int | float):
        return value
    if isinstance(value, bool) or not math.isfinite(number := float(value)):  # YAML reads 1e-4 as text
        raise ValueError
    if isinstance(like, int) and not number.is_integer():
        raise ValueError
    return type(like)(value if isinstance(value, int) else number)


def convert(key: str, value: Any, defaults: Config) -> Any:
    """`value`, from a file or the command line, in the type of the key's default."""
    check_name("config key", key, defaults)
    try:
        return _convert(value, defaults[key])
    except (KeyError, TypeError, ValueError, yaml.YAMLError):
        raise UserError(
            f"{key} cannot be {value!r}. Give a value like its default, {defaults[key]!r}."
        ) from None


def check(config: Config) -> None:
    """Refuse what cannot work, before any data is read."""
    config["train.compile"] = config["train.compile"].lower()
    for key, choices in CHOICES.items():
        check_name(key, config[key], choices)
    for key in DEFAULTS:
        for value in config[key] if isinstance(config[key], list) else [config[key]]:
            if not isinstance(value, str) and value < MINIMUM.get(key, 0):
                raise UserError(f"{key} cannot be {value}. Make it at least {MINIMUM.get(key, 0)}.")
    for key in ("data.sources", "data.targets", "test.ranks", "train.stepsize"):
        if not config[key]:
            raise UserError(f"{key} is empty. List at least one value, like {DEFAULTS[key]}.")
    for key in ("data.norm_mean", "data.norm_std"):
        if len(config[key]) != 3:
            raise UserError(f"{key} needs three values, for red, green and blue.")
        if config["model.name"] in MODELS and config[key] != DEFAULTS[key]:
            raise UserError(
                f"MSGA models take ImageNet-normalised input and convert it inside. Leave {key} out."
            )
    if config["data.validation"] >= 1:
        raise UserError("data.validation is a share of the identities. Use 0.1, or 0 to train on all.")
    if config["train.seed"] >= 2**32:
        raise UserError(f"train.seed is too large. Keep it below {2**32}.")
    if config["test.visrank"] and not config["test.evaluate"]:
        raise UserError("test.visrank works only when testing. Use it with `test`, or test.evaluate True.")
    if not 0 < config["train.layer_decay"] <= 1:
        raise UserError("train.layer_decay must be above 0 and at most 1, which turns it off.")
    for key in MSGA_ONLY:
        if config[key] != DEFAULTS[key] and config["model.name"] not in MODELS:
            raise UserError(f"{key} is for MSGA models, not {config['model.name']}. Leave it out.")
