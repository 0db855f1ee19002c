"""Whether a training step fits a GPU without gradient checkpointing."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..runtime import Runtime

USABLE = 0.8  # of the free memory; the rest goes to temporaries and fragmentation
WEIGHT_COPIES = 3  # gradients and two moments, which do not exist before the first step


def kept_bytes(network: nn.Module, work: Callable[[], Any]) -> int:
    """How much `work` keeps for its backward pass, besides the network's parameters."""
    kept: dict[int, Tensor] = {}

    def keep(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage()._cdata] = tensor
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        work()
    for parameter in network.parameters():
        kept.pop(parameter.untyped_storage()._cdata, None)
    return sum(tensor.untyped_storage().nbytes() for tensor in kept.values())


def step_bytes(runtime: Runtime, images: int, size: tuple[int, int]) -> int:
    """What a step on so many images needs beyond the weights, from trials with one image and with two."""
    network = runtime.network
    buffers = [buffer.clone() for buffer in network.buffers()]

    def trial(count: int) -> int:
        pixels = torch.zeros(count, 3, *size, device=runtime.device)
        draws = torch.ones(count, runtime.model.num_draws, device=runtime.device)
        with runtime.autocast():
            return kept_bytes(network, lambda: runtime.model.encode(pixels, None, draws))

    one, two = trial(1), trial(2)
    for buffer, before in zip(network.buffers(), buffers):
        buffer.copy_(before)
    return one + (two - one) * (images - 1) + WEIGHT_COPIES * sum(p.nbytes for p in network.parameters())


def needs_checkpointing(runtime: Runtime, images: int, size: tuple[int, int]) -> bool:
    if runtime.device.type != "cuda" or not runtime.model.static:
        return False
    return step_bytes(runtime, images, size) > USABLE * torch.cuda.mem_get_info(runtime.device)[0]
