"""The fastest path on a CPU: large linear maps prepacked for oneDNN, in bf16 where that is exact enough."""

import copy
from itertools import chain

import torch
from torch import Tensor, nn

from ..data.preprocessing import Preprocessing
from ..data.synthetic import drawn_people
from ..runtime import Runtime, has_bf16

LEAST_WIDTH = 128  # a narrower map takes less time than calling it does
USUAL_ROWS = 512  # tokens in a batch; a hint for the layout
PROBES = 4
LEAST_COSINE = 0.9997  # on the probes, which leaves room for the worst real image to stay above 0.999


class PackedLinear(nn.Module):
    """A linear map with its weight laid out as oneDNN multiplies it."""

    def __init__(self, linear: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype, self.bias = dtype, None if linear.bias is None else linear.bias.detach().to(dtype)
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach().to(dtype), USUAL_ROWS)

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(
            tokens.to(self.dtype), self.packed, self.bias, "none", [], ""
        )


def _packed(plain: Runtime, size: tuple[int, int], dtype: torch.dtype) -> Runtime | None:
    """A copy that shares all other tensors. None if there is nothing to pack."""
    tensors = chain(plain.network.parameters(), plain.network.buffers())
    model, count = copy.deepcopy(plain.model, {id(tensor): tensor for tensor in tensors}), 0
    for parent, name, _ in model.token_maps():
        if isinstance(layer := getattr(parent, name), nn.Linear) and min(layer.weight.shape) >= LEAST_WIDTH:
            setattr(parent, name, PackedLinear(layer, dtype))
            count += 1
    model.fix_size(size)
    return (
        Runtime(model, plain.device, "bf16" if dtype == torch.bfloat16 else "fp32", compile=False)
        if count
        else None
    )


def fastest_runtime(plain: Runtime, preprocessing: Preprocessing, *, checked: bool) -> Runtime:
    """If `checked`, bf16 is taken only where it gives the features of `plain` on some drawn people."""
    size = preprocessing.height, preprocessing.width
    if not torch.backends.mkldnn.is_available():
        return plain
    if has_bf16(plain.device) and (half := _packed(plain, size, torch.bfloat16)):
        if not checked:
            return half
        probes = preprocessing.normalize(preprocessing.resize(drawn_people(PROBES)))
        if torch.cosine_similarity(half.embed(probes), plain.embed(probes)).min() >= LEAST_COSINE:
            return half
    return _packed(plain, size, torch.float32) or plain
