"""torchreid's optimisers and schedules, with AdamW, Muon, fused steps and warm-up."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any, get_args

import torch
from torch import nn
from torch.optim import Optimizer

from ..config.schema import Scheduler
from ..errors import UserError, check_name
from ..models import as_reid_model
from .muon import Muon

NARROW = 32  # rows or columns


def check_layers(model: nn.Module, names: Sequence[str], key: str) -> None:
    """Raise unless each of `names` is a child of `model`; torchreid would ignore it or assert."""
    for name in names:
        check_name(f"layer in {key}", name, dict(model.named_children()))


def build_optimizer(
    model: nn.Module,
    optim: str = "adamw",
    lr: float = 3e-4,
    *,
    weight_decay: float = 5e-4,
    momentum: float = 0.9,
    dampening: float = 0.0,
    nesterov: bool = False,
    alpha: float = 0.99,
    betas: tuple[float, float] = (0.9, 0.999),
    new_layers: Sequence[str] | None = None,
    base_lr_mult: float = 0.1,
    layer_decay: float = 1.0,
    extra: nn.Module | None = None,
) -> Optimizer:
    """With `new_layers`, those children learn at `lr` and all else at `lr * base_lr_mult`. An `extra` module
    is new.

    In an MSGA model's backbone, each block's rate is `layer_decay` times the next one's.
    AdamW and Muon decay only weight matrices, not biases, norms or embeddings. Muon makes the updates of
    the linear maps orthogonal, but for the classifier's and narrow ones, and leaves all else to AdamW.
    """
    fused = next(model.parameters()).device.type in ("cpu", "cuda")
    adam: dict[str, Any] = {"betas": betas, "fused": fused}
    builders: dict[str, Any] = {
        "adam": partial(torch.optim.Adam, **adam),
        "adamw": partial(torch.optim.AdamW, **adam),
        "amsgrad": partial(torch.optim.Adam, amsgrad=True, **adam),
        "muon": partial(Muon, **adam),
        "radam": partial(torch.optim.RAdam, betas=betas, decoupled_weight_decay=True),
        "rmsprop": partial(torch.optim.RMSprop, momentum=momentum, alpha=alpha),
        "sgd": partial(
            torch.optim.SGD,
            momentum=momentum,
            dampening=dampening,
            nesterov=nesterov,
            fused=fused and not dampening,
        ),
    }
    check_name("train.optim", optim, builders)
    check_layers(model, new_layers or (), "train.new_layers")

    levels = as_reid_model(model).levels() if layer_decay != 1 else {}
    groups: dict[tuple[bool, int, bool, bool], list[nn.Parameter]] = {}
    for name, parameter in chain(model.named_parameters(), extra.named_parameters("+") if extra else ()):
        new = new_layers is None or name.split(".")[0] in (*new_layers, "+")
        decays = optim not in ("adamw", "muon") or (name.endswith(".weight") and parameter.ndim > 1)
        wide = decays and parameter.ndim == 2 and min(parameter.shape) > NARROW
        orthogonal = optim == "muon" and wide and not name.startswith("classifier")
        groups.setdefault((new, levels.get(parameter, 0), decays, orthogonal), []).append(parameter)
    settings = [
        {
            "params": parameters,
            "lr": (lr if new else lr * base_lr_mult) * layer_decay**level,
            "weight_decay": weight_decay * decays,
            "orthogonal": orthogonal,
        }
        for (new, level, decays, orthogonal), parameters in sorted(groups.items())
    ]
    try:
        optimizer = builders[optim](settings, lr=lr)
    except ValueError as error:
        raise UserError(f"train.optim {optim}: {error}. Check the adam., sgd. and rmsprop. keys.") from error
    if optim == "sgd" and optimizer.defaults["fused"] and momentum:
        # Fused SGD leaves its momentum uninitialised when loss scaling skips the first step.
        for parameter in chain(*groups.values()):
            optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer


class Schedule:
    """The learning rate as a function of the epochs done, so that a resumed run needs no history.

    `warmup_cosine` rises linearly for `warmup_epochs` and then falls with every step. The other
    three are torchreid's, and change once an epoch.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        name: str = "warmup_cosine",
        *,
        max_epoch: int,
        warmup_epochs: float = 5.0,
        stepsize: Sequence[int] = (20,),
        gamma: float = 0.1,
    ) -> None:
        check_name("train.lr_scheduler", name, get_args(Scheduler))
        self.optimizer, self.name, self.stepsize, self.gamma = optimizer, name, stepsize, gamma
        self.max_epoch = max(max_epoch, 1)
        self.warmup = min(warmup_epochs, self.max_epoch / 2)
        self.base_lrs = [group["lr"] for group in optimizer.param_groups]
        self.seek(0)

    def factor(self, epochs: float) -> float:
        if self.name == "single_step":
            return self.gamma ** (epochs // self.stepsize[-1])
        if self.name == "multi_step":
            return self.gamma ** sum(epochs >= step for step in self.stepsize)
        if self.name == "cosine":
            done = int(epochs) / self.max_epoch
        elif epochs < self.warmup:
            return 0.01 + 0.99 * epochs / self.warmup
        else:
            done = (epochs - self.warmup) / (self.max_epoch - self.warmup)
        return (1 + math.cos(math.pi * done)) / 2

    def seek(self, epochs: float) -> None:
        """Set the rates for the moment when `epochs` (a fraction, within an epoch) are done."""
        self.epochs = epochs
        for group, base in zip(self.optimizer.param_groups, self.base_lrs):
            group["lr"] = base * self.factor(epochs)

    def step(self) -> None:
        """Move to the start of the next epoch, as torchreid's engines ask."""
        self.seek(int(self.epochs) + 1)

    def state_dict(self) -> dict[str, Any]:
        return {"name": self.name, "last_epoch": self.epochs}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.seek(state["last_epoch"])
