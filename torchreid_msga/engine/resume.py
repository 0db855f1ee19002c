"""Restoring all that the next training step depends on.

Rates, weight decay and the schedule are not restored but taken from the new run's settings, so a
changed value holds.
"""

from typing import Any

import torch

from ..checkpoint import Checkpoint, load_weights
from ..data.manager import MSGADataManager
from ..errors import UserError
from .optimizer import Schedule
from .step import Step


def random_state(device: torch.device) -> dict[str, torch.Tensor]:
    """The generators that dropout draws from. Batches and views follow from the seed and the epoch."""
    state = {"cpu": torch.get_rng_state()}
    if device.type == "cuda":
        state["cuda"] = torch.cuda.get_rng_state(device)
    return state


def restore(checkpoint: Checkpoint, step: Step, scheduler: Any, data: MSGADataManager) -> int:
    """Load `checkpoint` into the step's model, optimiser and scaler. Returns the epochs done."""

    def refuse(reason: str) -> UserError:
        return UserError(
            f"Cannot resume from {checkpoint.path}: {reason}. To start a new run from its weights, "
            "give it as model.load_weights, with another data.save_dir."
        )

    saved, optimizer = checkpoint.contents, step.optimizer
    if "optimizer" not in saved or "epoch" not in saved:
        raise refuse("it holds weights only")
    if checkpoint.data_fingerprint not in (None, data.fingerprint):
        raise refuse("the training images, data.validation or data.split_id have changed")
    if checkpoint.preprocessing not in (None, data.preprocessing):
        raise refuse("data.height, data.width or the normalisation has changed")
    if not load_weights(step.runtime.model, checkpoint, cameras=data.cameras):
        raise refuse("it was trained on another number of identities")

    try:
        if step.distillation or saved.get("projection"):
            step.distillation.projection.load_state_dict(saved["projection"])  # type: ignore[union-attr]
    except (AttributeError, KeyError, TypeError, RuntimeError):
        raise refuse("loss.distillation.teacher has changed") from None

    def shape(groups: list[dict[str, Any]]) -> list[tuple]:
        return [
            (len(group["params"]), group.get("amsgrad"), "betas" in group, "alpha" in group)
            for group in groups
        ]

    groups, kind = optimizer.state_dict()["param_groups"], type(optimizer).__name__
    if saved.get("optimizer_name", kind) != kind or shape(saved["optimizer"]["param_groups"]) != shape(
        groups
    ):
        raise refuse("train.optim, train.staged_lr, train.new_layers or train.layer_decay has changed")
    moments = optimizer.state_dict()["state"] | saved["optimizer"]["state"]
    optimizer.load_state_dict({"state": moments, "param_groups": groups})

    if isinstance(scheduler, Schedule):
        scheduler.seek(saved["epoch"])
    elif scheduler is not None:
        for _ in range(saved["epoch"]):
            scheduler.step()
    if saved.get("scaler") and step.scaler.is_enabled():
        step.scaler.load_state_dict(saved["scaler"])
    if state := saved.get("random"):
        torch.set_rng_state(state["cpu"])
        if "cuda" in state and data.device.type == "cuda":
            torch.cuda.set_rng_state(state["cuda"], data.device)
    return int(saved["epoch"])
