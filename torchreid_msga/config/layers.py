"""Stacking the settings: defaults, the model's own, a checkpoint's, a config file, and the command line."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..data.sampler import SAMPLER
from ..engine.checkpoint import Checkpoint, epoch_files
from ..errors import UserError, check_name
from ..host.registries import model_factories
from ..models import MODELS
from .sources import DEFAULTS, Config, read_config
from .values import check, convert

MSGA_DEFAULTS = {
    "sampler.train_sampler": SAMPLER,
    "data.validation": 0.1,
    "train.lr_scheduler": "warmup_cosine",
    "loss.name": "triplet",
    "loss.softmax.label_smooth": False,
    "loss.triplet.soft_margin": True,
    "loss.triplet.weight_x": 1.0,
    "test.normalize_feature": True,
}
KEPT_FOR_TESTS = (
    "data.sources",
    "data.targets",
    "data.split_id",
    "test.dist_metric",
    "test.normalize_feature",
)
NOT_RESUMED = ("use_gpu", "model.load_weights", "model.resume", "data.save_dir", "train.start_epoch")


@dataclass(frozen=True)
class Overrides:
    """What the user asked for, as main.py's flags and its KEY VALUE words."""

    config_file: str = ""
    root: str | None = None
    sources: Sequence[str] | None = None
    targets: Sequence[str] | None = None
    transforms: Sequence[str] | None = None
    words: Sequence[str] = ()

    def settings(self, defaults: Config) -> Config:
        flags: Config = {"data.root": self.root} if self.root else {}
        words: list[str] = []
        for flag in ("sources", "targets", "transforms"):
            if values := list(getattr(self, flag) or ()):
                # argparse hands a list flag the KEY VALUE words that follow it. No name has a dot.
                end = next(
                    (i for i, word in enumerate(values) if "." in word or word in defaults), len(values)
                )
                flags[f"data.{flag}"] = values[:end]
                words += values[end:]
        words += self.words
        for key in words[::2]:
            check_name("config key", key, defaults)
        if len(words) % 2:
            raise UserError(f"Config key {words[-1]} has no value. Give overrides as KEY VALUE pairs.")

        given = read_config(self.config_file) if self.config_file else {}
        given |= flags | dict(zip(words[::2], words[1::2]))
        return {key: convert(key, value, defaults) for key, value in given.items()}


def _described(checkpoint: Checkpoint) -> Config:
    """The settings that a checkpoint's weights need."""
    config = {f"msga.{key}": value for key, value in checkpoint.options.items() if f"msga.{key}" in DEFAULTS}
    config.pop("msga.aggregation", None)  # dense gives the same, and needs no extra package
    if checkpoint.model_name:
        config["model.name"] = checkpoint.model_name
    if given := checkpoint.preprocessing:
        config |= {"data.height": given.height, "data.width": given.width}
        config |= {"data.norm_mean": list(given.mean), "data.norm_std": list(given.std)}
    return config


def resolve(given: Config, defaults: Config = DEFAULTS) -> tuple[Config, Checkpoint | None]:
    """The full, checked settings, and the checkpoint that they start from.

    In the result at most one of `model.resume` and `model.load_weights` is set, to that checkpoint's path.
    """
    given = dict(given)
    asked = defaults | given
    resume, weights, testing = asked["model.resume"], asked["model.load_weights"], asked["test.evaluate"]
    if resume == "auto":
        files = epoch_files(asked["data.save_dir"])
        resume = str(files[max(files)]) if files else ""
        if testing and not (resume or weights):
            raise UserError(
                f"No checkpoint in {asked['data.save_dir']} to test. Give one as model.load_weights."
            )
    path = resume or weights
    resuming = bool(resume) and not testing
    given |= {"model.resume": path if resuming else "", "model.load_weights": "" if resuming else path}

    checkpoint = Checkpoint.read(path) if path else None
    stored: Config = {}
    if checkpoint:
        keys = defaults.keys() - set(NOT_RESUMED) if resuming else KEPT_FOR_TESTS if testing else ()
        stored = _described(checkpoint) | {
            key: value for key, value in checkpoint.config.items() if key in keys
        }

    name = (defaults | stored | given)["model.name"]
    check_name("model", name, model_factories())
    if "data.sources" in given and given["data.sources"] != stored.get("data.sources"):
        given.setdefault("data.targets", given["data.sources"])
    if "loss.triplet.margin" in given:
        given.setdefault("loss.triplet.soft_margin", False)
    config = defaults | (MSGA_DEFAULTS if name in MODELS else {}) | stored | given
    check(config)
    return config, checkpoint
