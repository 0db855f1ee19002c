"""Stacking the settings: the defaults, the paper's, a checkpoint's, and the user's."""

from copy import deepcopy

from ..errors import UserError
from .keys import DEFAULTS, PAPER_DEFAULTS, Config, keys_with
from .schema import Rule
from .sources import stacked

MSGA_KEYS = keys_with(Rule.OPTION, Rule.FIXED, Rule.MSGA)


def combine(given: Config, stored: Config, *, msga: bool, defaults: Config = DEFAULTS) -> Config:
    """The full settings of a run, checked against each other.

    Args:
        given: what the user asked for.
        stored: what the run takes from its checkpoint.
        msga: whether the model is an MSGA model.
    """
    given = dict(given)
    if "data.sources" in given and given["data.sources"] != stored.get("data.sources"):
        given.setdefault("data.targets", given["data.sources"])
    if "loss.triplet.margin" in given:
        given.setdefault("loss.triplet.soft_margin", False)

    paper = dict(PAPER_DEFAULTS) if msga else {}
    if msga and (stored | given).get("train.optim", "sgd") != "sgd":  # the paper's rates are SGD's
        del paper["train.lr"], paper["train.weight_decay"]
    if not msga:
        stored = {key: value for key, value in stored.items() if key not in MSGA_KEYS}
    config = deepcopy(stacked(defaults | paper | stored, given))
    _check_together(config, msga)
    return config


def _check_together(config: Config, msga: bool) -> None:
    for key in ("data.norm_mean", "data.norm_std") if msga else ():
        if config[key] != DEFAULTS[key]:
            raise UserError(
                f"MSGA models take ImageNet-normalised input and convert it inside. Leave {key} out."
            )
    for key in () if msga else MSGA_KEYS:
        if config[key] not in (DEFAULTS[key], "false"):  # "false" is a switch that is off
            raise UserError(f"{key} is for MSGA models, not {config['model.name']}. Leave it out.")
    if config["test.visrank"] and not config["test.evaluate"]:
        raise UserError("test.visrank works only when testing. Use it with `test`, or test.evaluate True.")
