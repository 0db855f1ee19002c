"""Gives torchreid's own models, or any module that follows its conventions, the model interface."""

import math
from typing import Any

from torch import Tensor, nn

from .interface import Outputs, ReIDModel


class TorchreidModel(ReIDModel):
    def __init__(self, module: nn.Module, name: str | None = None) -> None:
        self._module, self.name, self.options = module, name, {}
        self.loss = str(getattr(module, "loss", "softmax"))

    @property
    def network(self) -> nn.Module:
        return self._module

    def encode(self, images: Tensor, cameras: Tensor | None = None, draws: Tensor | None = None) -> Any:
        return self._module(images)

    def outputs(self, encoded: Any) -> Outputs:
        if not self._module.training:
            return Outputs(encoded)
        parts = encoded if self.loss == "triplet" else (encoded, ())
        logits, features = ((part,) if isinstance(part, Tensor) else tuple(part) for part in parts)
        return Outputs((features or logits)[0], logits, features)

    def trace(self, images: Tensor, cameras: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The activations are the last output that is still laid out like the image."""
        maps, aspect = [images], images.shape[2] / images.shape[3]

        def keep(_module: nn.Module, _inputs: object, output: object) -> None:
            if isinstance(output, Tensor) and output.ndim == 4 and output.requires_grad:
                rows, columns = output.shape[2:]
                if columns > 1 and abs(math.log2(rows / columns / aspect)) < 1:
                    maps[0] = output

        hooks = [module.register_forward_hook(keep) for module in self._module.modules()]
        try:
            return self._module(images), maps[0]
        finally:
            for hook in hooks:
                hook.remove()


def as_reid_model(model: nn.Module | ReIDModel, name: str | None = None) -> ReIDModel:
    """`model` behind the interface, without any DataParallel wrapper.

    torchreid's own do not know their `name`.
    """
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        model = model.module
    return model if isinstance(model, ReIDModel) else TorchreidModel(model, name)
