"""Finding a run's checkpoint, and the settings that the run takes from it."""

import logging

from ..checkpoint import Checkpoint
from ..config import DEFAULTS, Config, Rule, combine, convert, keys_with
from ..engine.run_folder import newest_checkpoint
from ..errors import UserError, check_name
from ..models import MODELS
from ..registries import model_factories

log = logging.getLogger(__name__)


def resolve(given: Config, defaults: Config = DEFAULTS) -> tuple[Config, Checkpoint | None]:
    """The full, checked settings, and the checkpoint that they start from.

    In the result at most one of `model.resume` and `model.load_weights` is set, to that checkpoint's path.
    """
    given = {key: convert(key, value, defaults) for key, value in given.items()}
    asked = defaults | given
    resume, weights, testing = asked["model.resume"], asked["model.load_weights"], asked["test.evaluate"]
    if resume == "auto":
        checkpoint = newest_checkpoint(asked["data.save_dir"], set_aside=not testing)
        if testing and not (checkpoint or weights):
            raise UserError(
                f"No checkpoint in {asked['data.save_dir']} to test. Give one as model.load_weights."
            )
    else:
        checkpoint = Checkpoint.read(resume) if resume else None
    resuming = checkpoint is not None and not testing
    path = str(checkpoint.path) if checkpoint else weights
    checkpoint = checkpoint or (Checkpoint.read(weights) if weights else None)
    given |= {"model.resume": path if resuming else "", "model.load_weights": "" if resuming else path}

    stored: Config = {}
    if checkpoint:
        keys = (
            defaults.keys() - keys_with(Rule.LOCAL)
            if resuming
            else keys_with(Rule.SCORING if testing else Rule.METHOD)
        )
        stored = _stored(checkpoint, set(keys), defaults)
        if testing:
            _keep_split(given, stored)
    name = (defaults | stored | given)["model.name"]
    check_name("model", name, model_factories())
    return combine(given, stored, msga=name in MODELS, defaults=defaults), checkpoint


def _stored(checkpoint: Checkpoint, keys: set[str], defaults: Config) -> Config:
    """These of its run's settings, and all that its weights need."""
    try:
        config = {
            key: convert(key, value, defaults) for key, value in checkpoint.config.items() if key in keys
        }
    except UserError as error:
        raise UserError(f"{checkpoint.path} holds a malformed setting: {error}") from None
    needed = {f"msga.{key}": value for key, value in checkpoint.options.items() if f"msga.{key}" in DEFAULTS}
    needed.pop("msga.aggregation", None)  # dense gives the same, and needs no extra package
    if checkpoint.model_name:
        needed["model.name"] = checkpoint.model_name
    if given := checkpoint.preprocessing:
        needed |= {"data.height": given.height, "data.width": given.width}
        needed |= {"data.norm_mean": list(given.mean), "data.norm_std": list(given.std)}
    return needed | config


def _keep_split(given: Config, stored: Config) -> None:
    """Another split of a set that the model was trained on would hold its training people."""
    targets = given.get("data.targets") or given.get("data.sources") or stored.get("data.targets", ())
    own = stored.get("data.split_id")
    if set(targets) & set(stored.get("data.sources", ())) and given.pop("data.split_id", own) != own:
        log.warning(
            f"Note: the model was trained on split {own}, so that is used in place of your data.split_id"
        )
