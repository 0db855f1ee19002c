"""Running inside upstream's unmodified scripts/main.py, started by `run` or by an import line in it."""

import importlib
import importlib.util
import math
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
import torchreid

from ..checkpoint import load_weights
from ..config import ADDED_VALUES, DEFAULTS, Config, Overrides, flatten, nest
from ..engine.losses import check_targets
from ..engine.step import diverged
from ..errors import UserError, explained
from ..experiment import Experiment
from ..log import Log, printed
from ..models import MODELS, as_reid_model

FLAGS = ("root", "sources", "targets", "transforms")
_UNTIL_EXIT = ExitStack()


def is_main_script(path: Path) -> bool:
    """Whether `path` is torchreid's scripts/main.py, or a copy. Its `projects/` have engines of their own."""
    if not (path.is_file() and path.with_name("default_config.py").is_file()):
        return False
    source = path.read_bytes()
    return all(part in source for part in (b"def build_datamanager", b"torchreid.engine.ImageTripletEngine"))


def _use_our_parts(script: Any, experiment: Experiment) -> None:
    """Make each step of `main()` hand out the experiment's part."""
    script.build_datamanager = lambda *_: experiment.datamanager
    torchreid.models.build_model = lambda *_, **__: experiment.model.network
    _use_our_optimizer(script, experiment)
    script.resume_from_checkpoint = lambda *_, **__: 0  # the engine resumes
    script.build_engine = lambda *_: experiment.engine


def _use_our_optimizer(script: Any, experiment: Experiment) -> None:
    script.load_pretrained_weights = lambda *_: None  # the model has them already
    torchreid.optim.build_optimizer = lambda *_, **__: experiment.optimizer
    torchreid.optim.build_lr_scheduler = lambda *_, **__: experiment.scheduler


def _use_our_model(script: Any, experiment: Experiment) -> None:
    """For video: torchreid's data manager and engine, with our model, optimiser and schedule."""

    def build_model(name: str, num_classes: int, **_: Any) -> Any:
        device = torch.device("cuda" if experiment.use_gpu else "cpu")
        experiment.model = experiment.build_model(num_classes, (), None, device)
        if not experiment.testing:
            check_targets(experiment.model, available=False)
        return experiment.model.network

    def seek(engine: Any) -> None:
        experiment.scheduler.seek(engine.epoch + engine.batch_idx / engine.num_batches)

    _guard_stock_parts(script, experiment, seek)
    torchreid.models.build_model = build_model
    _use_our_optimizer(script, experiment)


def _guard_stock_parts(
    script: Any, experiment: Experiment, before_step: Callable[[Any], None] = lambda _: None
) -> None:
    """Let torchreid train exactly as it would, but stop where it would go wrong silently."""
    build_engine, checkpoint = script.build_engine, experiment.checkpoint

    def build_guarded_engine(*args: Any) -> Any:
        engine = build_engine(*args)
        if not experiment.testing and len(engine.train_loader) == 0:
            raise UserError("train.batch_size is more than the training images. Lower it.")
        step = engine.forward_backward

        def forward_backward(data: Any) -> dict[str, float]:
            before_step(engine)
            losses = step(data)
            if not all(map(math.isfinite, losses.values())):
                raise diverged("The loss is")
            return losses

        engine.forward_backward = forward_backward
        return engine

    script.build_engine = build_guarded_engine
    if checkpoint:
        script.load_pretrained_weights = lambda model, _: load_weights(as_reid_model(model), checkpoint)


def _choose_parts(
    experiment: Experiment, given: Config, stock_keys: Config
) -> Callable[[Any, Experiment], None]:
    """torchreid does the work for as long as nothing of ours is asked for."""
    ours = (
        experiment.config["model.name"] in MODELS
        or bool(experiment.checkpoint and experiment.checkpoint.model_name)
        or any(key not in stock_keys or value in ADDED_VALUES.get(key, ()) for key, value in given.items())
    )
    if experiment.config["data.type"] == "video":
        return _use_our_model if ours else _guard_stock_parts
    ours = ours or experiment.testing or int(os.environ.get("WORLD_SIZE", 1)) > 1
    return _use_our_parts if ours else _guard_stock_parts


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
            file = self.pop("config_file", "")
            given = Overrides(file, words=words, **flags).settings(defaults)
            experiment = Experiment(given, defaults, file)
            actual = {
                "use_gpu": experiment.use_gpu,
                "data.workers": max(0, experiment.config["data.workers"]),
            }
            self.update(CfgNode(nest(experiment.config | actual)))
            script.Logger = Log
            script.check_isfile = lambda _: True  # it has been read, and may be a bundled model's name
            _choose_parts(experiment, given, stock)(script, experiment)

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
        _UNTIL_EXIT.enter_context(printed())
        show = sys.excepthook
        sys.excepthook = lambda kind, error, trace: (
            print(f"error: {message}", file=sys.stderr)
            if (message := explained(error))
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
