"""8-bit matrix products for ONNX Runtime. They need no calibration images.

Each token is scaled by its own range. One range for a whole batch, as in plain dynamic quantisation,
lets a ViT's few huge tokens cost all others their precision, and ties a feature to its batch.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..models import ReIDModel


class Range(NamedTuple):
    """How inputs map to bytes: the byte that stands for 0, and the least step from one byte to the next."""

    zero: int
    least_step: float = 1e-12


SIGNED = Range(128)
AFTER_RELU = Range(0)
AFTER_GELU = Range(16, 0.17 / 16)  # GELU is never below -0.17


def quantize_weight(weight: Tensor) -> tuple[Tensor, Tensor]:
    """A weight [out, in] as int8 [out, in] and each row's scale [out].

    x86 CPUs without VNNI add two neighbouring products in 16 bits, which saturate unless
    255 * |w0 + w1| fits. Bounding those sums costs less than the usual remedy of 7-bit weights.
    """
    pairs = weight.unflatten(1, (-1, 2)).sum(2)
    scale = torch.cat([weight, pairs], 1).abs().amax(1).clamp(min=1e-12) / 127
    return (weight / scale[:, None]).round().to(torch.int8), scale


def quantize_tokens(tokens: Tensor, kind: Range) -> tuple[Tensor, Tensor]:
    """Tokens [B, N, D] as bytes [B, N, D] and each token's step [B, N, 1]."""
    peak = (tokens.abs() if kind == SIGNED else tokens).amax(-1, keepdim=True)
    step = (peak / (255 - kind.zero)).clamp(min=kind.least_step)
    rows, steps = tokens.flatten(0, 1), step.flatten()
    inputs = rows, steps, (0 * steps + kind.zero).to(torch.uint8)  # `full_like` would need a Shape node
    as_bytes = torch.onnx.ops.symbolic(
        "::QuantizeLinear", inputs, {"axis": 0}, dtype=torch.uint8, shape=rows.shape
    )
    return as_bytes.view(tokens.shape), step


def _runtime_operator(name: str, inputs: tuple, shape: tuple, **attributes: Any) -> Tensor:
    """One of ONNX Runtime's own operators. In PyTorch it computes nothing."""
    return torch.onnx.ops.symbolic(
        f"com.microsoft::{name}", inputs, attributes, dtype=torch.float32, shape=shape, version=1
    )


class Int8Linear(nn.Module):
    """Stands in for a linear map during export."""

    weight: Tensor
    scale: Tensor

    def __init__(self, weight: Tensor, bias: Tensor | None, kind: Range = SIGNED) -> None:
        super().__init__()
        weight, scale = quantize_weight(weight.detach())
        self.register_buffer("weight", weight.T.contiguous())
        self.register_buffer("scale", scale)
        self.bias, self.kind = bias, kind

    def product(self, as_bytes: Tensor, step: Tensor) -> Tensor:
        """The map without its bias, of `quantize_tokens`'s result."""
        zero = torch.tensor(self.kind.zero, dtype=torch.uint8)
        inputs = as_bytes, self.weight, torch.tensor(1.0), self.scale, zero
        return step * _runtime_operator("MatMulIntegerToFloat", inputs, (*step.shape[:2], len(self.scale)))

    def forward(self, tokens: Tensor) -> Tensor:
        outputs = self.product(*quantize_tokens(tokens, self.kind))
        return outputs if self.bias is None else outputs + self.bias


class FusedAttention(nn.Module):
    """Stands in for timm's plain attention, whose transposes would cost a twentieth of the whole time."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.qkv: Any = nn.ModuleList(Int8Linear(weight, None) for weight in attention.qkv.weight.chunk(3))
        self.bias, self.proj = attention.qkv.bias, attention.proj
        self.settings = {"num_heads": attention.num_heads, "scale": attention.scale}

    def forward(self, tokens: Tensor, attn_mask: Tensor | None = None, **_: Any) -> Tensor:
        quantized = quantize_tokens(tokens, SIGNED)
        q, k, v = (part.product(*quantized) for part in self.qkv)
        inputs: tuple = q, k, v, self.bias
        if attn_mask is not None:
            inputs += None, attn_mask + attn_mask.new_zeros(tokens.shape[1], 1)
        return self.proj(_runtime_operator("MultiHeadAttention", inputs, q.shape, **self.settings))


def quantize_(model: ReIDModel) -> None:
    """Replace the layers that run on every token."""
    ranges = {"linear": SIGNED, "after_gelu": AFTER_GELU, "after_relu": AFTER_RELU}
    for parent, name, role in model.token_maps():
        layer = getattr(parent, name)
        if role in ranges:
            setattr(parent, name, Int8Linear(layer.weight, layer.bias, ranges[role]))
        else:  # GELU's tanh form is quicker, and off by far less than a step
            setattr(parent, name, FusedAttention(layer) if role == "attention" else nn.GELU("tanh"))
