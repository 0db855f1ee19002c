"""torchreid's Engine with three views, camera ids, mixed precision, validation and exact resume."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn
from torchreid.engine import Engine

from .. import distributed
from ..checkpoint import Checkpoint, describe
from ..checkpoint.format import stored_form
from ..config import Config, as_yaml
from ..data.manager import MSGADataManager
from ..data.samples import Batch
from ..errors import UserError
from ..log import printed
from ..models import ReIDModel, as_reid_model
from ..runtime import Runtime
from .averaging import WeightAverage
from .distillation import Distillation
from .evaluation import Evaluation, evaluate, log_results
from .losses import Objective, check_targets
from .memory import needs_checkpointing
from .optimizer import Schedule, check_layers
from .resume import random_state, restore
from .run_folder import RunFolder, check_free
from .step import Step

log = logging.getLogger(__name__)


class _NoWriter:
    """The TensorBoard writer of the ranks that do not write."""

    def add_scalar(self, *_: Any) -> None: ...
    def close(self) -> None: ...


class ReIDEngine(Engine):
    """Trains and tests any torchreid image model on an `MSGADataManager`; `run` takes torchreid's keywords.

    Like torchreid's engines it prints its progress, unless the program has set up `logging`.

    Args:
        objective: by default the paper's losses, or the identity loss for a model built for "softmax".
        precision, compile: see `Runtime`.
        grad_checkpointing: by default, on if the GPU's free memory needs it.
        average_epochs, start_share: see `WeightAverage`. With both at 0 nothing is averaged.
        keep: how many of the newest checkpoints to keep.
        model_name, config: stored in checkpoints. An MSGA model knows its own name.
        config_file: where `config` came from. That file is not replaced.
        score_first: whether to test the starting weights too, and end with before and after.
        on_test: called on the writing rank after each test, with its evaluations.
    """

    def __init__(
        self,
        datamanager: MSGADataManager,
        model: nn.Module | ReIDModel,
        optimizer: torch.optim.Optimizer | None = None,
        scheduler: Any = None,
        *,
        objective: Objective | None = None,
        distillation: Distillation | None = None,
        precision: str = "auto",
        compile: bool | None = None,
        grad_checkpointing: bool | None = None,
        average_epochs: float = 0.0,
        start_share: float = 0.0,
        keep: int = 3,
        model_name: str | None = None,
        config: Config | None = None,
        config_file: Path | None = None,
        score_first: bool = False,
        on_test: Callable[[Any, list[Evaluation]], None] | None = None,
    ) -> None:
        super().__init__(datamanager, datamanager.use_gpu)
        self.runtime = Runtime(as_reid_model(model, model_name), datamanager.device, precision, compile)
        self.model, self.optimizer, self.scheduler = self.runtime.network, optimizer, scheduler
        self.register_model("model", self.model, optimizer, scheduler)
        if optimizer is not None:
            self.step = Step(
                self.runtime, optimizer, objective or Objective(self.runtime.model.loss), distillation
            )
        self.average = None
        if (average_epochs or start_share) and self.train_loader is not None:
            self.average = WeightAverage(
                self.runtime.model, average_epochs * len(self.train_loader), start_share
            )
        self.keep, self.config, self.config_file, self.on_test = keep, config or {}, config_file, on_test
        self.grad_checkpointing, self.score_first = grad_checkpointing, score_first
        self.history: list[dict[str, float]] = []
        self.results: dict[str, dict[str, Any]] = {}
        self.before: dict[str, dict[str, float]] = {}
        self.resumed: Path | None = None
        self.resumed_epoch = 0

    def resume(self, checkpoint: Checkpoint) -> None:
        """Take up training where `checkpoint` left off. `run` then starts at its epoch."""
        self.resumed_epoch = restore(checkpoint, self.step, self.scheduler, self.datamanager)
        self.resumed, self.history = checkpoint.path, checkpoint.history
        self.before = checkpoint.contents.get("before", {})
        if self.average:
            self.average.load_state_dict(checkpoint.contents.get("average"))
        log.info(f'Resumed from "{checkpoint.path}" after epoch {self.resumed_epoch}')

    @printed(unless_handled=True)
    def run(self, save_dir: str = "log", max_epoch: int = 0, **options: Any) -> None:
        self.folder = RunFolder(save_dir, self.keep, self.resumed)
        self.folder.check_replaceable("results.json")
        if options.get("test_only"):
            return super().run(save_dir, max_epoch, **options)
        start = options["start_epoch"] = self.resumed_epoch or options.get("start_epoch", 0)
        check_free(save_dir, self.resumed)
        if self.resumed and max_epoch == start == self.folder.finished_epochs():
            return log.info(
                f"=> This run has finished its {start} epochs. Raise train.max_epoch to train on."
            )
        self._check_run(start, max_epoch, options)
        self._save_settings(replace=False)
        self.choose_checkpointing()

        self.best_score = self.folder.best_score()
        self.final_rerank, self.epoch = options.get("rerank", False), start - 1
        if not distributed.is_writer():
            self.writer = _NoWriter()
        if self.score_first and not self.resumed:
            self._score_starting_weights(options)
        if self.history and "val_mAP" not in self.history[-1]:
            self.folder.save_epoch(self.state())  # for a run that moves to a new folder
            self.validate()  # an epoch's checkpoint is written before its validation
        super().run(save_dir, max_epoch, **options)
        if self.history:
            self.folder.write_json(
                "history.json", [*self.history[:-1], {**self.history[-1], "finished": True}]
            )
        for name in filter(self.results.__contains__, self.before):
            changes = (
                f"{self.before[name][key]:.1%} to {self.results[name][key]:.1%}" for key in ("mAP", "rank1")
            )
            log.info("Before and after training, on {}: mAP {}, Rank-1 {}".format(name, *changes))

    def _check_run(self, start: int, max_epoch: int, options: dict[str, Any]) -> None:
        self.folder.check_replaceable("history.json")
        if options.get("fixbase_epoch"):
            check_layers(self.model, options.get("open_layers") or (), "train.open_layers")
        if max_epoch < start + (not self.resumed):
            raise UserError(
                f"train.max_epoch {max_epoch} leaves nothing to train after epoch {start}. Raise it."
            )
        if not self.resumed:
            check_targets(self.runtime.model, self.datamanager.views.targets)

    def _save_settings(self, *, replace: bool) -> None:
        if self.config:
            self.folder.save_settings(as_yaml(self.config), replace=replace, given=self.config_file)

    def choose_checkpointing(self) -> None:
        data, wanted = self.datamanager, self.grad_checkpointing
        self.model.train()
        images = self.train_loader.batch_size * data.views.count // distributed.world_size()
        if wanted is None and (
            wanted := needs_checkpointing(self.runtime, images, (data.height, data.width))
        ):
            log.info("=> A step would not fit the GPU's free memory, so gradient checkpointing is on")
        if wanted:
            self.runtime.model.set_grad_checkpointing()

    def _score_starting_weights(self, options: dict[str, Any]) -> None:
        log.info("=> Scoring the starting weights")
        for name, loaders in self.test_loader.items():
            scores = evaluate(
                self.runtime,
                name,
                loaders,
                metric=options.get("dist_metric", "euclidean"),
                normalize=options.get("normalize_feature", False),
                rerank=self.final_rerank,
                cuhk03=options.get("use_metric_cuhk03", False),
                verbose=False,
            ).scores
            self.before[name] = {"mAP": float(scores.mAP), "rank1": float(scores.cmc[0])}
            log.info(f"Before training, on {name}: mAP {scores.mAP:.1%}, Rank-1 {scores.cmc[0]:.1%}")

    def train(self, print_freq: int = 10, fixbase_epoch: int = 0, open_layers: Any = None) -> None:
        """One epoch of torchreid's loop, then its checkpoint, then validation."""
        self.print_freq = print_freq
        self.collected: list[dict[str, Tensor]] = []
        self.train_loader.set_epoch(self.epoch)
        if self.average:
            self.average.begin_epoch()
        super().train(print_freq, fixbase_epoch, open_layers)
        self.step.check_weights()
        if self.average:
            self.average.end_epoch()
        means = {
            name: torch.cat([part[name] for part in self.collected]).mean().item()
            for name in self.collected[0]
        }
        images = self.num_batches * self.train_loader.batch_size * self.datamanager.views.count
        self.history.append({"epoch": self.epoch + 1, "images": images, **means})
        self.folder.save_epoch(self.state())
        self._save_settings(replace=True)
        self.validate()

    def forward_backward(self, data: Batch) -> dict[str, float] | None:
        """Returns losses only when a line is due, as their means since the last one."""
        if self.batch_idx == 0:
            self.step.start_epoch()
        if isinstance(self.scheduler, Schedule):
            self.scheduler.seek(self.epoch + self.batch_idx / self.num_batches)
        self.step(data, self.datamanager.views.count)
        done = self.batch_idx + 1
        if self.average:
            self.average.update(self.epoch * self.num_batches + done)
        if done % self.print_freq and done < self.num_batches:
            return None
        self.collected.append(self.step.collect())
        return {name: values.mean().item() for name, values in self.collected[-1].items()}

    def state(self) -> dict[str, Any]:
        """The checkpoint of the epoch that has just ended."""
        return describe(self.runtime.model, self.datamanager.preprocessing) | {
            "epoch": self.epoch + 1,
            "cameras": self.datamanager.cameras,
            "data_fingerprint": self.datamanager.fingerprint,
            **stored_form(self.datamanager.trained),
            "config": self.config,
            "history": self.history,
            "before": self.before,
            "average": self.average and self.average.state_dict(),
            "optimizer_name": type(self.optimizer).__name__,
            "scheduler": self.scheduler and self.scheduler.state_dict(),
            "random": random_state(self.runtime.device),
            **self.step.state_dict(),
        }

    def save_model(self, *args: Any, **kwargs: Any) -> None:
        """torchreid's loop calls this after a test. `train` has saved already, and tests pick nothing."""

    def validate(self) -> None:
        """Score the validation sets, and keep the model if their mean mAP is the best so far."""
        scores = {
            name: evaluate(self.runtime, name, loaders, metric="cosine", verbose=False).scores
            for name, loaders in self.datamanager.validation_loaders.items()
        }
        if scores:
            mean_ap, rank1 = fmean(s.mAP for s in scores.values()), fmean(s.cmc[0] for s in scores.values())
            self.history[-1] |= {"val_mAP": mean_ap, "val_rank1": rank1}
            each = (f"{name} mAP {s.mAP:.1%}, Rank-1 {s.cmc[0]:.1%}" for name, s in scores.items())
            log.info(f"Validation, epoch {self.epoch + 1}: {'; '.join(each)}")
            if self.writer is not None:
                self.writer.add_scalar("Validation/mAP", mean_ap, self.epoch)
                self.writer.add_scalar("Validation/rank1", rank1, self.epoch)
        score = self.history[-1].get("val_mAP", -1.0), self.epoch + 1
        if self.datamanager.validation_wanted and score > self.best_score:
            self.best_score = score
            self.folder.save_best(self.state())
        self.folder.write_json("history.json", self.history)

    @printed(unless_handled=True)
    def test(
        self,
        dist_metric: str = "euclidean",
        normalize_feature: bool = False,
        visrank: bool = False,
        visrank_topk: int = 10,
        save_dir: str = "",
        use_metric_cuhk03: bool = False,
        ranks: Sequence[int] = (1, 5, 10, 20),
        rerank: bool | None = None,
    ) -> float:
        """Score every target, write results.json, and return the last target's Rank-1."""
        if rerank is None:  # torchreid's loop does not pass it on after training
            rerank = getattr(self, "final_rerank", False) and self.epoch + 1 == self.max_epoch
        evaluations = []
        for name, loaders in self.test_loader.items():
            log.info(
                f"##### Evaluating {name} ({'source' if name in self.datamanager.sources else 'target'}) "
                "#####"
            )
            evaluation = evaluate(
                self.runtime,
                name,
                loaders,
                metric=dist_metric,
                normalize=normalize_feature,
                rerank=rerank,
                cuhk03=use_metric_cuhk03,
                max_rank=max(50, *ranks),
            ).of(self.datamanager.splits[name])
            evaluations.append(evaluation)
            log_results(evaluation, ranks)
            self.results[name] = evaluation.summary(ranks) | (
                {"before": self.before[name]} if name in self.before else {}
            )
            if self.writer is not None:
                for key in ("rank1", "mAP"):
                    self.writer.add_scalar(f"Test/{name}/{key}", self.results[name][key], self.epoch)
            if visrank and distributed.is_writer():
                self.draw_ranked_lists(evaluation, Path(save_dir, f"visrank_{name}"), visrank_topk)
        try:
            if self.on_test and distributed.is_writer():
                self.on_test(self, evaluations)  # which may add to the results
        finally:
            if save_dir:
                RunFolder(save_dir).write_json("results.json", self.results)
        return float(evaluations[-1].scores.cmc[0])

    def draw_ranked_lists(self, evaluation: Evaluation, folder: Path, topk: int) -> None:
        raise NotImplementedError("visrank needs torchreid_msga.MSGAEngine, which can draw")
