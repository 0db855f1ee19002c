"""Muon (Jordan et al., 2024): momentum, made nearly orthogonal for each weight matrix.

torch's and timm's iterate in bfloat16 on the whole matrix, which takes a CPU without such
instructions longer than the training step. This one iterates on the small Gram matrix, and in bfloat16
only where that is fast.
"""

from typing import Any

import torch
from torch import Tensor

from .runtime import has_bf16

NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
ITERATIONS = 3
UPDATE_RMS = 0.4  # about an AdamW update's, so that one rate serves both


def orthogonalised(matrix: Tensor) -> Tensor:
    """`matrix` with its singular vectors kept and its singular values evened out, at no set scale."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    gram = matrix @ matrix.T
    gram /= gram.norm().clamp(min=1e-30)
    product = None
    for left in reversed(range(ITERATIONS)):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal().add_(a)
        product = factor if product is None else factor @ product
        if left:
            gram = factor @ gram @ factor
    return product @ matrix  # type: ignore[operator]


class Muon(torch.optim.AdamW):
    """Muon for the groups marked `"orthogonal": True`, and AdamW for the others."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._step_supports_amp_scaling = False  # so that a GradScaler unscales, and skips, for all groups

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        groups = self.param_groups
        for group in groups:
            if group["orthogonal"]:
                for weight in group["params"]:
                    if weight.grad is not None:
                        self._update(weight, weight.grad, group)
        self.param_groups = [group for group in groups if not group["orthogonal"]]
        try:
            super().step()
        finally:
            self.param_groups = groups

    def _update(self, weight: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state, beta = self.state[weight], group["betas"][0]
        if not state:  # AdamW's loader expects a step in every state
            state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(weight))
        update = gradient.lerp(state["exp_avg"].lerp_(gradient, 1 - beta), beta)
        update = orthogonalised(update.bfloat16() if has_bf16(weight.device) else update).to(weight.dtype)
        size = UPDATE_RMS * weight.numel() ** 0.5 / update.norm().clamp(min=1e-30)
        weight.mul_(1 - group["lr"] * group["weight_decay"]).addcmul_(update, size, value=-group["lr"])
