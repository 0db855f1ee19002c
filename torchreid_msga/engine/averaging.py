"""Weight averaging: over the recent steps, and with the weights that training started from."""

from typing import Any

import torch

from ..errors import UserError
from ..models import ReIDModel


class WeightAverage:
    """Between epochs the network holds the averaged model, so that is what is scored and saved, and `other`
    holds the weights that training goes on from. During an epoch `other` is their moving average.

    Args:
        steps: about how many the moving average spans. Until then it is the plain mean.
        start_share: how far the pretrained layers are blended back to their starting weights, as in WiSE-FT
            (Wortsman et al., 2022). That keeps more of what they knew of other cameras.
    """

    def __init__(self, model: ReIDModel, steps: float, start_share: float = 0.0) -> None:
        self.steps, self.start_share, self.held_share = max(1.0, steps), start_share, 0.0
        self.own = {
            key: value for key, value in model.network.state_dict().items() if value.is_floating_point()
        }
        self.other = {key: value.clone() for key, value in self.own.items()}
        levels = model.levels() if start_share else {}
        self.start = {key: p.detach().clone() for key, p in model.network.named_parameters() if levels.get(p)}

    def begin_epoch(self) -> None:
        for key, start in self.start.items():
            self.own[key].sub_(start, alpha=self.held_share).div_(1 - self.held_share)
        self._swap()

    def update(self, steps_done: int) -> None:
        torch._foreach_lerp_(
            list(self.other.values()), list(self.own.values()), 1 / min(steps_done, self.steps)
        )

    def end_epoch(self) -> None:
        self._swap()
        self.held_share = self.start_share
        for key, start in self.start.items():
            self.own[key].lerp_(start, self.held_share)

    def _swap(self) -> None:
        for key, value in self.own.items():
            held = value.clone()
            value.copy_(self.other[key])
            self.other[key] = held

    def state_dict(self) -> dict[str, Any]:
        return {"unaveraged": self.other, "start": self.start, "start_share": self.held_share}

    def load_state_dict(self, state: dict[str, Any] | None) -> None:
        """After the network has been loaded. A run that kept no average goes on from what it saved."""
        state = state or {"unaveraged": self.own, "start": {}, "start_share": 0.0}
        if self.start_share and not state["start"]:
            raise UserError(
                "train.start_share cannot be turned on by resuming, as the starting weights were not kept. "
                "Leave it at 0."
            )
        for key, value in state["unaveraged"].items():
            self.other[key].copy_(value)
        self.start = {key: value.to(self.own[key].device) for key, value in state["start"].items()}
        self.held_share = state["start_share"]
