"""8-bit matrix products for ONNX Runtime. They need no calibration images.

Each token is scaled by its own range. One range for a whole batch, as in plain dynamic quantisation,
lets a ViT's few huge tokens cost all others their precision, and ties a feature to its batch.
"""

import torch
from torch import Tensor, nn

from ..models import MSGAReID

_GELU_FLOOR = 0.17  # GELU is never below minus this
_GELU_ZERO = 16  # so its outputs need only these few steps below zero


def quantize_weight(weight: Tensor) -> tuple[Tensor, Tensor]:
    """A weight [out, in] as int8 [out, in] and each row's scale [out].

    x86 CPUs without VNNI add two neighbouring products in 16 bits, which saturate unless
    255 * |w0 + w1| fits. Bounding those sums costs less than the usual remedy of 7-bit weights.
    """
    pairs = weight.unflatten(1, (-1, 2)).sum(2)
    scale = torch.cat([weight, pairs], 1).abs().amax(1).clamp(min=1e-12) / 127
    return (weight / scale[:, None]).round().to(torch.int8), scale


class Int8Linear(nn.Module):
    """Stands in for `linear` during export, and computes nothing in PyTorch.

    `zero` is the byte that stands for an input of 0: 128 for signed inputs, less after an activation.
    """

    weight: Tensor
    scale: Tensor

    def __init__(self, linear: nn.Linear, zero: int) -> None:
        super().__init__()
        weight, scale = quantize_weight(linear.weight.detach())
        self.register_buffer("weight", weight.T.contiguous())
        self.register_buffer("scale", scale)
        self.bias, self.zero = linear.bias, zero

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2)
        peak = (rows.abs() if self.zero == 128 else rows).amax(1)
        step = (peak / (255 - self.zero)).clamp(
            min=_GELU_FLOOR / _GELU_ZERO if self.zero == _GELU_ZERO else 1e-12
        )
        zeros = torch.full_like(step, self.zero, dtype=torch.uint8)
        as_bytes = torch.onnx.ops.symbolic(
            "::QuantizeLinear", (rows, step, zeros), {"axis": 0}, dtype=torch.uint8, shape=rows.shape
        )
        product = torch.onnx.ops.symbolic(
            "com.microsoft::MatMulIntegerToFloat",
            (
                as_bytes,
                self.weight,
                torch.tensor(1.0),
                self.scale,
                torch.tensor(self.zero, dtype=torch.uint8),
            ),
            dtype=torch.float32,
            shape=(rows.shape[0], len(self.scale)),
            version=1,
        )
        outputs = (product * step[:, None]).unflatten(0, inputs.shape[:-1])
        return outputs if self.bias is None else outputs + self.bias


def quantize_(model: MSGAReID) -> None:
    """Replace the linear maps that run on every token. The last graph layer and the head see only one."""
    for part in (*model.backbone.blocks, *model.graph.layers[:-1]):
        for module in list(part.modules()):
            after_gelu = isinstance(getattr(module, "act", None), nn.GELU)
            for name, child in module.named_children():
                if isinstance(child, nn.Linear):
                    zero = _GELU_ZERO if name == "fc2" and after_gelu else 0 if name == "output" else 128
                    setattr(module, name, Int8Linear(child, zero))
