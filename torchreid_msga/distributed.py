"""The few collective operations that training under `torchrun` needs. With one process they do nothing."""

import os
from collections.abc import Sequence
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")


def start(use_gpu: bool) -> None:
    """Join the other processes, if `torchrun` started this one."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized():
        if use_gpu:
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        dist.init_process_group("nccl" if use_gpu else "gloo")


def stop() -> None:
    if world_size() > 1:
        dist.barrier()
        dist.destroy_process_group()


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if world_size() > 1 else 0


def is_writer() -> bool:
    """Whether this is the one process that prints and writes files."""
    return rank() == 0


def own_share(items: Sequence[T]) -> list[T]:
    """This rank's run of `items`. The ranks' runs, in order, are all of them."""
    return list(items[len(items) * rank() // world_size() : len(items) * (rank() + 1) // world_size()])


def gather_lists(items: list[T]) -> list[T]:
    """Every rank's list, joined in rank order."""
    if world_size() == 1:
        return items
    lists: list[Any] = [None] * world_size()
    dist.all_gather_object(lists, items)
    return [item for part in lists for item in part]


class _SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:  # type: ignore[override]
        return _SumOverRanks.forward(ctx, gradient)


def mean_over_ranks(values: Tensor) -> Tensor:
    """The mean of every rank's `values`, with gradients."""
    return values if world_size() == 1 else _SumOverRanks.apply(values) / world_size()


def join_ranks(values: Tensor, dim: int) -> Tensor:
    """Every rank's `values`, concatenated along `dim`, with gradients."""
    if world_size() == 1:
        return values
    parts = [values if other == rank() else torch.zeros_like(values) for other in range(world_size())]
    return _SumOverRanks.apply(torch.cat(parts, dim))
