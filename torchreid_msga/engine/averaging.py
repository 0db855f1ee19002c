"""An exponential moving average of a model's weights."""

import torch
from torch import Tensor, nn


class WeightAverage:
    """Between epochs the network holds the average, so that is what is scored and saved, and `other` holds
    the weights that training goes on from. During an epoch it is the other way round.

    Args:
        steps: about how many the average spans. Until then it is the plain mean.
    """

    def __init__(self, network: nn.Module, steps: float) -> None:
        self.steps = max(1.0, steps)
        self.own = {key: value for key, value in network.state_dict().items() if value.is_floating_point()}
        self.other = {key: value.clone() for key, value in self.own.items()}

    def update(self, steps_done: int) -> None:
        torch._foreach_lerp_(
            list(self.other.values()), list(self.own.values()), 1 / min(steps_done, self.steps)
        )

    def swap(self) -> None:
        for key, value in self.own.items():
            held = value.clone()
            value.copy_(self.other[key])
            self.other[key] = held

    def restore(self, weights: dict[str, Tensor] | None) -> None:
        """After the network has been loaded. A run that kept no average goes on from what it saved."""
        for key, value in (weights or self.own).items():
            self.other[key].copy_(value)
