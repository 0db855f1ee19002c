"""Distances between features, always in true fp32."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor
from torch.nn import functional as F

from ..errors import check_name
from .inputs import Array, as_features, check_finite

METRICS = ("euclidean", "cosine", "dot")
BLOCK_ROWS = 256  # queries at a time: enough for a matrix product at full speed
_CPU_TILE, _GPU_TILE = 2048, 65536  # gallery rows at a time: on CPU they stay in cache between passes
_EPS = 1e-12  # the least length of a vector, as in F.normalize


def distance_matrix(a: Array, b: Array, metric: str = "euclidean") -> Tensor:
    """Return the distances [A, B] between the rows of `a` [A, D] and `b` [B, D].

    As in torchreid, "euclidean" is the *squared* distance and "cosine" is 1 - cosine.
    "dot" is 1 - inner product, which is "cosine" for vectors that already have unit length.
    """
    a, b = as_features(a, b)
    return fill_distances(a.new_empty(len(a), len(b)), a, b, metric)


def distance_blocks(query: Tensor, gallery: Tensor, metric: str, rows: int = BLOCK_ROWS) -> Iterator[Tensor]:
    """Yield the distance matrix `rows` queries at a time. Each block overwrites the one before."""
    buffer = query.new_empty(min(rows, len(query)), len(gallery))
    for block in query.split(rows):
        yield fill_distances(buffer[: len(block)], block, gallery, metric)


def fill_distances(out: Tensor, query: Tensor, gallery: Tensor, metric: str) -> Tensor:
    """Write the distances into `out` [Q, G], for features as `as_features` returns them."""
    check_name("distance metric", metric, METRICS)
    squares = query.square().sum(1, keepdim=True)
    check_finite(2 * squares, "features")
    if metric == "cosine":
        query = F.normalize(query, eps=_EPS)
    one = query.new_ones(())
    probes = query.new_empty(len(gallery))  # a number per gallery row, finite only if the row is
    size = _CPU_TILE if out.is_cpu else _GPU_TILE
    with full_precision():
        for tile, part, probe in zip(gallery.split(size), out.split(size, dim=1), probes.split(size)):
            tile = tile.to(query)
            torch.mm(query, tile.T, out=part)  # autocast leaves calls with `out` alone
            if metric == "euclidean":
                torch.sum(tile.square(), 1, out=probe)
                torch.add(squares, part, alpha=-2, out=part).add_(probe).clamp_(min=0)
            elif metric == "cosine":
                torch.linalg.vector_norm(tile, dim=1, out=probe)
                torch.addcmul(one, part, -1 / probe.clamp(min=_EPS), out=part)
            else:
                torch.sum(part[:1], 0, out=probe)
                torch.sub(one, part, out=part)
    check_finite(2 * probes, "features")
    return out


def paired_distances(a: Tensor, b: Tensor, metric: str) -> Tensor:
    """Return the distance [N] from each row of `a` [N, D] to the same row of `b`."""
    if metric == "euclidean":
        return (a - b).square_().sum(1)
    if metric == "cosine":
        a, b = F.normalize(a, eps=_EPS), F.normalize(b, eps=_EPS)
    return 1 - (a * b).sum(1)


@contextmanager
def full_precision() -> Iterator[None]:
    """Suspend a global switch that lets fp32 products run in TF32 or bf16."""
    with ExitStack() as restore:
        for backend in (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul):  # type: ignore[attr-defined]
            if backend.fp32_precision not in ("none", "ieee"):
                restore.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
                backend.fp32_precision = "ieee"
        yield
