"""One training step, on one process or many, that never makes the host wait for the device."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from .. import distributed
from ..data.samples import Batch
from ..errors import UserError
from ..models.interface import Targets
from ..runtime import Runtime
from .distillation import Distillation
from .losses import Objective


def global_batch_norm(norm: Any, x: Tensor) -> Tensor:
    """Batch normalisation over all ranks' images, on any device; torch's own needs a GPU."""
    if not norm.training:
        return type(norm).forward(norm, x)
    values, shape = x.float(), (1, -1) + (1,) * (x.ndim - 2)
    axes = [0, *range(2, x.ndim)]
    mean = distributed.mean_over_ranks(values.mean(axes))
    centred = values - mean.view(shape)
    variance = distributed.mean_over_ranks(centred.square().mean(axes))
    with torch.no_grad():
        count = x.numel() // x.shape[1] * distributed.world_size()
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(variance * count / (count - 1), norm.momentum)
        norm.num_batches_tracked += 1
    result = centred * torch.rsqrt(variance + norm.eps).view(shape)
    return (result * norm.weight.view(shape) + norm.bias.view(shape) if norm.affine else result).to(x.dtype)


class _Network(nn.Module):
    """The runtime's forward pass as a module, for DistributedDataParallel to wrap."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__()
        self.model, self.run = runtime.network, runtime.forward

    def forward(self, *inputs: Any) -> Any:
        return self.run(*inputs)


class Step:
    """Call it with a batch to train on it. The losses stay on the device until `collect`."""

    def __init__(
        self,
        runtime: Runtime,
        optimizer: torch.optim.Optimizer,
        objective: Objective,
        distillation: Distillation | None = None,
    ) -> None:
        self.runtime, self.optimizer, self.objective = runtime, optimizer, objective
        self.distillation = distillation
        self.scaler = torch.amp.GradScaler(runtime.device.type, enabled=runtime.dtype == torch.float16)
        self.network: nn.Module = _Network(runtime)
        self.pending: list[dict[str, Tensor]] = []
        if distributed.world_size() > 1:
            for module in runtime.network.modules():
                if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                    module.forward = partial(global_batch_norm, module)  # type: ignore[method-assign]

    def start_epoch(self) -> None:
        """Share gradients between ranks. Anew each epoch, since `fixbase_epoch` changes which there are."""
        if distributed.world_size() > 1:
            self.network = _Network(self.runtime)  # drops the last wrapper, with its gradient hooks
            self.network = DistributedDataParallel(
                self.network,
                broadcast_buffers=False,
                find_unused_parameters=not self.runtime.model.static,
            )

    def __call__(self, batch: Batch, views: int) -> None:
        model = self.runtime.model
        outputs = self.network(batch["img"], batch["cameras"], batch["draws"][:, : model.num_draws])
        loss, parts = self.objective(outputs, batch["pid"], views)
        if "targets" in batch:
            parts |= (own := model.losses(outputs, Targets(*batch["targets"])))
            loss = sum(own.values(), loss)
        if self.distillation:
            parts["loss_d"] = self.distillation(batch["img"], outputs.embedding)
            loss = loss + self.distillation.weight * parts["loss_d"]
        self.optimizer.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.pending.append({name: value.detach() for name, value in parts.items()})

    def collect(self) -> dict[str, Tensor]:
        """Each loss term's values since the last call. Raises if the loss stays non-finite."""
        names = list(self.pending[0])
        table = torch.stack([torch.stack(list(parts.values())) for parts in self.pending])
        table = distributed.mean_over_ranks(table).cpu()
        self.pending.clear()
        finite = table.isfinite().all(dim=1)
        # Loss scaling skips a step that overflows. Without it, that step has already spoilt the weights.
        if not (finite.any() if self.scaler.is_enabled() else finite.all()):
            raise diverged("The loss is")
        return dict(zip(names, table[finite].T))

    def state_dict(self) -> dict[str, Any]:
        projection = self.distillation and self.distillation.projection.state_dict()
        return {
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.scaler.state_dict(),
            "projection": projection,
        }

    def check_weights(self) -> None:
        tensors = self.runtime.network.state_dict().values()
        if not torch.stack([tensor.isfinite().all() for tensor in tensors]).all():
            raise diverged("The weights are")


def diverged(what: str) -> UserError:
    return UserError(
        f"{what} not finite (NaN or infinite), so training stopped; earlier checkpoints are kept. "
        "Lower train.lr or set train.precision fp32, and continue with model.resume auto."
    )
