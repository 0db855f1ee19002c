"""Section 3.2: the graph over one image's tokens."""

import torch
from torch import Tensor
from torch.nn import functional as F


def at_least_fp32(values: Tensor) -> Tensor:
    """Widen half precision, and leave float32 and float64 as they are."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def adjacency(nodes: Tensor) -> Tensor:
    """Eq. 3-5 and Algorithm 1: nodes [B, N, D] to edges [B, N, N] (bool), per image, with no gradient.

    Two nodes are joined where their cosine similarity exceeds m, the mean of the image's similarity
    matrix. Node 0, the class token, is joined to all, and every node to itself.
    """
    with torch.autocast("cuda" if nodes.is_cuda else "cpu", enabled=False):
        unit = F.normalize(at_least_fp32(nodes.detach()), dim=-1)
        m = unit.mean(dim=1).square().sum(dim=-1)  # the matrix's mean, without a pass over the matrix
        similar = unit @ unit.mT > m[:, None, None]
    i = torch.arange(nodes.shape[1], device=nodes.device)
    return similar | ((i[:, None] == i) | (i[:, None] == 0) | (i == 0))
