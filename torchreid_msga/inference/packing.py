"""The fastest path on a CPU: weights laid out for oneDNN, in bf16 where that is exact enough."""

import copy
from contextlib import suppress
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
    """A copy that shares what it need not change. None if there is nothing to gain."""
    if any(plain.model.token_maps()):
        tensors = chain(plain.network.parameters(), plain.network.buffers())
        model = copy.deepcopy(plain.model, {id(tensor): tensor for tensor in tensors})
        for parent, name, _ in model.token_maps():
            if (
                isinstance(layer := getattr(parent, name), nn.Linear)
                and min(layer.weight.shape) >= LEAST_WIDTH
            ):
                setattr(parent, name, PackedLinear(layer, dtype))
        if not any(isinstance(layer, PackedLinear) for layer in model.network.modules()):
            return None
    else:  # a CNN, whose convolutions oneDNN takes with the channels last
        model = copy.deepcopy(plain.model)
        model.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    model.fix_size(size)
    return Runtime(model, plain.device, "bf16" if dtype == torch.bfloat16 else "fp32", compile=False)


def fastest_runtime(plain: Runtime, preprocessing: Preprocessing, *, checked: bool) -> Runtime:
    """The first of bf16 and float32 that runs and, if `checked`, gives `plain`'s features of some
    drawn people.
    """
    dtypes = [torch.bfloat16] * has_bf16(plain.device) + [torch.float32]
    for dtype in dtypes if torch.backends.mkldnn.is_available() else ():
        if fast := _packed(plain, (preprocessing.height, preprocessing.width), dtype):
            probes = preprocessing.normalize(preprocessing.resize(drawn_people(PROBES)))
            with suppress(RuntimeError):  # some of torchreid's CNNs take views that need the usual layout
                features = fast.embed(probes)
                if not checked or dtype == torch.float32:
                    return fast
                if torch.cosine_similarity(features, plain.embed(probes)).min() >= LEAST_COSINE:
                    return fast
    return plain
