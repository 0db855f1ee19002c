"""Our side of the rows that train or extract: the paper's recipe, built as `train` builds it."""

import contextlib
import io
from collections.abc import Iterable, Iterator
from itertools import islice, repeat
from typing import Any

import torch

from torchreid_msga.config import DEFAULTS, Overrides
from torchreid_msga.experiment import Experiment

from . import Counted, Options
from ._drawn import drawn_market


def sizes(options: Options) -> tuple[int, int, tuple[int, int]]:
    """Return the images that the model sees in a step, the steps to time, and the image size."""
    if options.quick:
        return 24, 1, (64, 32)
    return (24, 1, (256, 128)) if options.device == "cpu" else (192, 10, (256, 128))


def workers(options: Options) -> int:
    return 0 if options.device == "cpu" else 8


def forever(loader: Iterable) -> Iterator:
    while True:
        yield from loader


def experiment(options: Options, settings: dict[str, Any]) -> Experiment:
    batch, _, (height, width) = sizes(options)
    root = drawn_market(options)
    given = Overrides("market_to_occluded", str(root), targets=["market1501"]).settings(DEFAULTS)
    given |= {"use_gpu": options.device != "cpu", "model.pretrained": False, "data.validation": 0.0}
    given |= {"train.batch_size": batch // 3, "test.batch_size": batch, "data.workers": workers(options)}
    given |= {"data.height": height, "data.width": width, "data.save_dir": str(root / "log")}
    built = Experiment(given | settings)
    torch.backends.cudnn.benchmark = True
    with contextlib.redirect_stdout(io.StringIO()):
        built.engine.set_model_mode("train")
        built.engine.choose_checkpointing()
    return built


def training(options: Options, settings: dict[str, Any] | None = None, loading: bool = True) -> Counted:
    """Steps from JPEG files or, without `loading`, on one batch that is already on the device."""
    engine, steps = experiment(options, settings or {}).engine, sizes(options)[1]
    batches = forever(engine.train_loader) if loading else repeat(next(iter(engine.train_loader)))

    def work() -> None:
        for batch in islice(batches, steps):
            engine.step(batch, views=3)
        engine.step.collect()

    return Counted(work, steps * 3 * engine.train_loader.batch_size).warmed_up()


def extraction(options: Options) -> Counted:
    engine, (batch_size, steps, _) = experiment(options, {}).engine, sizes(options)
    engine.set_model_mode("eval")
    batches = forever(engine.test_loader["market1501"]["gallery"])

    def work() -> torch.Tensor:
        return torch.cat([engine.runtime.embed(b["img"], b["cameras"]) for b in islice(batches, steps)])

    return Counted(work, steps * batch_size).warmed_up()
