"""torchreid's Engine with three views, camera ids, mixed precision, validation and exact resume."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torchreid.engine import Engine

from .. import distributed
from ..data.manager import MSGADataManager
from ..data.samples import Batch
from ..errors import UserError
from .checkpoint import Checkpoint, describe, unwrap
from .evaluation import Evaluation, evaluate, print_results
from .losses import Objective
from .optimizer import Schedule, check_layers
from .resume import random_state, restore
from .run_folder import RunFolder, check_free
from .runtime import Runtime
from .step import Step


class _NoWriter:
    """The TensorBoard writer of the ranks that do not write."""

    def add_scalar(self, *_: Any) -> None: ...
    def close(self) -> None: ...


class MSGAEngine(Engine):
    """Trains and tests any torchreid image model on an `MSGADataManager`; `run` takes torchreid's keywords.

    Args:
        objective: by default the paper's losses, or the identity loss for a model built for "softmax".
        precision, compile: see `Runtime`.
        keep: how many of the newest checkpoints to keep.
        model_name, config: stored in checkpoints. An MSGA model knows its own name.
        on_test: called on the writing rank after each test, with its evaluations.
    """

    def __init__(
        self,
        datamanager: MSGADataManager,
        model: nn.Module,
        optimizer: torch.optim.Optimizer | None = None,
        scheduler: Any = None,
        *,
        objective: Objective | None = None,
        precision: str = "auto",
        compile: bool | None = None,
        keep: int = 3,
        model_name: str | None = None,
        config: dict[str, Any] | None = None,
        on_test: Callable[["MSGAEngine", list[Evaluation]], None] | None = None,
    ) -> None:
        super().__init__(datamanager, datamanager.use_gpu)
        self.runtime = Runtime(unwrap(model), datamanager.device, precision, compile)
        self.model, self.optimizer, self.scheduler = self.runtime.model, optimizer, scheduler
        self.register_model("model", self.model, optimizer, scheduler)
        if optimizer is not None:
            objective = objective or Objective(str(getattr(self.model, "loss", "softmax")))
            self.step = Step(self.runtime, optimizer, objective)
        self.keep, self.model_name, self.config, self.on_test = keep, model_name, config or {}, on_test
        self.history: list[dict[str, float]] = []
        self.results: dict[str, dict[str, Any]] = {}
        self.resumed: Path | None = None
        self.resumed_epoch = 0

    def resume(self, checkpoint: Checkpoint) -> None:
        """Take up training where `checkpoint` left off. `run` then starts at its epoch."""
        self.resumed_epoch = restore(checkpoint, self.step, self.scheduler, self.datamanager, self.model_name)
        self.resumed, self.history = checkpoint.path, checkpoint.history
        print(f'Resumed from "{checkpoint.path}" after epoch {self.resumed_epoch}')

    def run(self, save_dir: str = "log", max_epoch: int = 0, **options: Any) -> None:
        if options.get("test_only"):
            return super().run(save_dir, max_epoch, **options)
        check_free(save_dir, self.resumed)
        if options.get("fixbase_epoch"):
            check_layers(self.model, options.get("open_layers") or (), "train.open_layers")
        start = options["start_epoch"] = self.resumed_epoch or options.get("start_epoch", 0)
        self.folder = RunFolder(save_dir, self.keep, self.resumed)
        if self.resumed and max_epoch == start == self.folder.finished_epochs():
            return print(f"=> This run has finished its {start} epochs. Raise train.max_epoch to train on.")
        if max_epoch < start + (not self.resumed):
            raise UserError(
                f"train.max_epoch {max_epoch} leaves nothing to train after epoch {start}. Raise it."
            )

        self.best_score = self.folder.best_score()
        self.final_rerank, self.epoch = options.get("rerank", False), start - 1
        if not distributed.is_writer():
            self.writer = _NoWriter()
        if self.history and "val_mAP" not in self.history[-1]:
            self.folder.save_epoch(self.state())  # for a run that moves to a new folder
            self.validate()  # an epoch's checkpoint is written before its validation
        super().run(save_dir, max_epoch, **options)
        if self.history:
            self.folder.write_json(
                "history.json", [*self.history[:-1], {**self.history[-1], "finished": True}]
            )

    def train(self, print_freq: int = 10, fixbase_epoch: int = 0, open_layers: Any = None) -> None:
        """One epoch of torchreid's loop, then its checkpoint, then validation."""
        self.print_freq = print_freq
        self.collected: list[dict[str, Tensor]] = []
        self.train_loader.set_epoch(self.epoch)
        super().train(print_freq, fixbase_epoch, open_layers)
        self.step.check_weights()
        means = {
            name: torch.cat([part[name] for part in self.collected]).mean().item()
            for name in self.collected[0]
        }
        images = self.num_batches * self.train_loader.batch_size * self.datamanager.views.count
        self.history.append({"epoch": self.epoch + 1, "images": images, **means})
        self.folder.save_epoch(self.state())
        self.validate()

    def forward_backward(self, data: Batch) -> dict[str, float] | None:
        """Returns losses only when a line is due, as their means since the last one."""
        if self.batch_idx == 0:
            self.step.start_epoch()
        if isinstance(self.scheduler, Schedule):
            self.scheduler.seek(self.epoch + self.batch_idx / self.num_batches)
        self.step(data, self.datamanager.views.count)
        done = self.batch_idx + 1
        if done % self.print_freq and done < self.num_batches:
            return None
        self.collected.append(self.step.collect())
        return {name: values.mean().item() for name, values in self.collected[-1].items()}

    def state(self) -> dict[str, Any]:
        """The checkpoint of the epoch that has just ended."""
        return describe(self.model, self.datamanager.preprocessing, self.model_name) | {
            "epoch": self.epoch + 1,
            "cameras": self.datamanager.cameras,
            "data_fingerprint": self.datamanager.fingerprint,
            "config": self.config,
            "history": self.history,
            "optimizer": self.step.optimizer.state_dict(),
            "optimizer_name": type(self.optimizer).__name__,
            "scheduler": self.scheduler and self.scheduler.state_dict(),
            "scaler": self.step.scaler.state_dict(),
            "random": random_state(self.runtime.device),
        }

    def save_model(self, *args: Any, **kwargs: Any) -> None:
        """torchreid's loop calls this after a test. `train` has saved already, and tests pick nothing."""

    def validate(self) -> None:
        """Score the held-out identities, and keep the model if it is the best so far."""
        if loaders := self.datamanager.validation_loader:
            scores = evaluate(self.runtime, "validation", loaders, metric="cosine", verbose=False).scores
            self.history[-1] |= {"val_mAP": float(scores.mAP), "val_rank1": float(scores.cmc[0])}
            print(
                f"Validation, epoch {self.epoch + 1}: "
                f"occluded mAP {scores.mAP:.1%}, Rank-1 {scores.cmc[0]:.1%}"
            )
            if self.writer is not None:
                self.writer.add_scalar("Validation/mAP", scores.mAP, self.epoch)
                self.writer.add_scalar("Validation/rank1", scores.cmc[0], self.epoch)
            if scores.mAP > self.best_score:
                self.best_score = scores.mAP
                self.folder.save_best(self.state())
        self.folder.write_json("history.json", self.history)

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
            domain = "source" if name in self.datamanager.sources else "target"
            print(f"##### Evaluating {name} ({domain}) #####")
            evaluation = evaluate(
                self.runtime,
                name,
                loaders,
                metric=dist_metric,
                normalize=normalize_feature,
                rerank=rerank,
                cuhk03=use_metric_cuhk03,
                max_rank=max(50, *ranks),
            )
            splits = self.datamanager.splits[name]
            evaluations.append(replace(evaluation, identities=splits.identities, notes=splits.notes))
            print_results(evaluations[-1], ranks)
            self.results[name] = evaluation.summary(ranks)
            if self.writer is not None:
                for key in ("rank1", "mAP"):
                    self.writer.add_scalar(f"Test/{name}/{key}", self.results[name][key], self.epoch)
            if visrank and distributed.is_writer():
                from ..report import save_ranked_lists

                save_ranked_lists(evaluations[-1], Path(save_dir, f"visrank_{name}"), visrank_topk)
        if save_dir:
            RunFolder(save_dir).write_json("results.json", self.results)
        if self.on_test and distributed.is_writer():
            self.on_test(self, evaluations)
        return float(evaluations[-1].scores.cmc[0])
