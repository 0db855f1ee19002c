"""Running inside upstream's unmodified scripts/main.py, started by `run` or by an import line in it."""

import importlib
import importlib.util
import math
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import torchreid

from ..config import DEFAULTS, Config, Overrides, flatten, nest
from ..data.sampler import SAMPLER
from ..data.views import TRANSFORMS
from ..engine.step import diverged
from ..engine.weights import load_weights
from ..errors import UserError, check_name
from ..experiment import Experiment
from ..log import Log
from ..models import MODELS

FLAGS = ("root", "sources", "targets", "transforms")
OUR_VALUES = {
    "sampler.train_sampler": [SAMPLER],
    "train.optim": ["adamw", "muon"],
    "train.lr_scheduler": ["warmup_cosine"],
    "model.resume": ["auto"],
}


def is_main_script(path: Path) -> bool:
    """Whether `path` is torchreid's scripts/main.py, or a copy. Its `projects/` have engines of their own."""
    if not (path.is_file() and path.with_name("default_config.py").is_file()):
        return False
    source = path.read_bytes()
    return all(part in source for part in (b"def build_datamanager", b"torchreid.engine.ImageTripletEngine"))


def _use_our_parts(script: Any, experiment: Experiment) -> None:
    """Make each step of `main()` hand out the experiment's part."""
    script.build_datamanager = lambda *_: experiment.datamanager
    torchreid.models.build_model = lambda *_, **__: experiment.model
    script.load_pretrained_weights = lambda *_: None  # the model has them already
    torchreid.optim.build_optimizer = lambda *_, **__: experiment.optimizer
    torchreid.optim.build_lr_scheduler = lambda *_, **__: experiment.scheduler
    script.resume_from_checkpoint = lambda *_, **__: 0  # the engine resumes
    script.build_engine = lambda *_: experiment.engine


def _guard_stock_parts(script: Any, experiment: Experiment) -> None:
    """Let torchreid train its own model exactly as it would, but stop where it would go wrong silently."""
    build_engine, checkpoint = script.build_engine, experiment.checkpoint
    for name in experiment.config["data.transforms"]:
        check_name("transform", name.lower(), TRANSFORMS)

    def build_guarded_engine(*args: Any) -> Any:
        engine = build_engine(*args)
        if not experiment.testing and len(engine.train_loader) == 0:
            raise UserError("train.batch_size is more than the training images. Lower it.")
        step = engine.forward_backward

        def forward_backward(data: Any) -> dict[str, float]:
            losses = step(data)
            if not all(map(math.isfinite, losses.values())):
                raise diverged("The loss is")
            return losses

        engine.forward_backward = forward_backward
        return engine

    script.build_engine = build_guarded_engine
    if checkpoint:
        script.load_pretrained_weights = lambda model, _: load_weights(model, checkpoint)


def _wants_our_parts(experiment: Experiment, given: Config, stock_keys: Config) -> bool:
    return experiment.config["data.type"] == "image" and (
        experiment.testing
        or experiment.config["model.name"] in MODELS
        or bool(experiment.checkpoint and experiment.checkpoint.model_name)
        or any(key not in stock_keys or value in OUR_VALUES.get(key, ()) for key, value in given.items())
        or int(os.environ.get("WORLD_SIZE", 1)) > 1
    )


def attach(script: Any) -> None:
    """Give `script` a config that knows our keys and recipes, and that plugs us in once it is complete."""
    from yacs.config import CfgNode

    module: Any = importlib.import_module("default_config")
    stock = flatten(module.get_default_config())
    defaults = DEFAULTS | stock

    class ScriptConfig(CfgNode):
        """main.py merges its file, sets its flags, and last merges the KEY VALUE words."""

        def merge_from_file(self, name: str) -> None:
            self["config_file"] = name

        def merge_from_list(self, words: Sequence[str]) -> None:
            flags = {flag: self.data.get(flag) for flag in FLAGS}
            given = Overrides(self.pop("config_file", ""), words=words, **flags).settings(defaults)
            experiment = Experiment(given, defaults)
            self.update(CfgNode(nest(experiment.config)))
            script.Logger = Log
            ours = _wants_our_parts(experiment, given, stock)
            (_use_our_parts if ours else _guard_stock_parts)(script, experiment)

    def get_default_config() -> CfgNode:
        config = ScriptConfig(nest(defaults))
        for flag in FLAGS:  # so that a flag which repeats a default still overrides the file
            config.data[flag] = None
        return config

    module.get_default_config = script.get_default_config = get_default_config


def attach_if_imported_by_main_script() -> None:
    """Serve the import line in main.py. Bad input then ends it with a message, as it ends `run`."""
    script: ModuleType = sys.modules["__main__"]
    if is_main_script(Path(getattr(script, "__file__", None) or "")):
        attach(script)
        show = sys.excepthook
        sys.excepthook = lambda kind, error, trace: (
            print(f"error: {error}", file=sys.stderr)
            if isinstance(error, UserError)
            else show(kind, error, trace)
        )


def run_script(path: Path, arguments: Sequence[str]) -> None:
    """Call the script's `main()`. We stay `__main__`, so that spawned loader workers import us too."""
    spec = importlib.util.spec_from_file_location("torchreid_main", path)
    if not (is_main_script(path) and spec and spec.loader):
        raise UserError(
            f"{path} is not torchreid's main.py. Give the path of scripts/main.py in its checkout."
        )
    sys.path.insert(0, str(path.resolve().parent))
    sys.argv = [str(path), *arguments]
    script = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(script)
    attach(script)
    script.main()
