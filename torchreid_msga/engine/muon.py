"""Muon (Jordan et al., 2024): momentum, made nearly orthogonal for each weight matrix.

torch's and timm's take one matrix at a time, and iterate in bfloat16 on all of it, which takes a CPU without
such instructions longer than the training step. This one takes all matrices of a shape at once, iterates on
their small Gram matrices, and uses bfloat16 only where that is fast.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from ..runtime import has_bf16

NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
ITERATIONS = 3
UPDATE_RMS = 0.4  # about an AdamW update's, so that one rate serves both
CPU_ELEMENTS = 1 << 20  # in one batch; a CPU gains more from its cache than from fewer calls


def _norms(matrices: Tensor) -> Tensor:
    return torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp(min=1e-30)


def orthogonalised(matrices: Tensor) -> Tensor:
    """Each of `matrices` [B, M, N] with its singular vectors kept and its singular values evened out."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    a, b, c = NEWTON_SCHULZ
    gram = matrices @ matrices.mT
    gram /= _norms(gram)
    product = None
    for left in reversed(range(ITERATIONS)):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        product = factor if product is None else factor @ product
        if left:
            gram = factor @ gram @ factor
    return product @ matrices  # type: ignore[operator]


class Muon(torch.optim.AdamW):
    """Muon for the groups marked `"orthogonal": True`, and AdamW for the others."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        groups, alike = self.param_groups, defaultdict(list)
        for group in groups:
            for weight in group["params"] if group["orthogonal"] else ():
                if weight.grad is not None:
                    alike[weight.shape].append((weight, group))
        for shape, members in alike.items():
            size = max(1, CPU_ELEMENTS // shape.numel()) if members[0][0].is_cpu else len(members)
            for start in range(0, len(members), size):
                self._update(*map(list, zip(*members[start : start + size])))
        self.param_groups = [group for group in groups if not group["orthogonal"]]
        try:
            super().step()
        finally:
            self.param_groups = groups

    def _update(self, weights: list[Any], groups: list[dict[str, Any]]) -> None:
        for weight in weights:
            if not self.state[weight]:  # AdamW's loader expects a step in every state
                self.state[weight].update(step=torch.zeros(()), exp_avg=torch.zeros_like(weight))
        averages, beta = [self.state[weight]["exp_avg"] for weight in weights], groups[0]["betas"][0]
        gradients, momenta = torch.stack([weight.grad for weight in weights]), torch.stack(averages)

        # A GradScaler hands a fused optimiser its scale and overflow flag, so the host need not wait for
        # them.
        overflow, scale = getattr(self, "found_inf", None), getattr(self, "grad_scale", None)
        if overflow is not None:
            gradients = torch.where(overflow > 0, momenta, gradients if scale is None else gradients / scale)
        torch._foreach_copy_(averages, momenta.lerp_(gradients, 1 - beta).unbind())
        updates = gradients.lerp_(momenta, beta)
        updates = orthogonalised(updates.bfloat16() if has_bf16(updates.device) else updates)
        updates = gradients.copy_(updates)
        sizes = UPDATE_RMS * updates[0].numel() ** 0.5 / _norms(updates)
        steps = updates.mul_(sizes if overflow is None else sizes * (overflow == 0)).unbind()
        torch._foreach_mul_(steps, [-group["lr"] for group in groups])
        torch._foreach_mul_(weights, [1 - group["lr"] * group["weight_decay"] for group in groups])
        torch._foreach_add_(weights, steps)
