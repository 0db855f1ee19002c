"""What a model looks at: figure 7's gradient heat map."""

import torch
from torch import Tensor

from ..models import ReIDModel

PROBES = 16


@torch.enable_grad()
def heat_map(model: ReIDModel, image: Tensor, camera: Tensor | None = None) -> Tensor:
    """How far each place of a normalised image [3, H, W] moves the feature, as a map [rows, columns].

    With a_p the activations at place p, this is |(∂ feature / ∂ a_p) a_p|. It needs no class to aim
    at, and unlike the gradient of the feature's length it does not vanish if the feature is normalised.
    The length is estimated from the gradients of the feature's projections on `PROBES` fixed directions.
    """
    feature, activations = model.trace(image[None].clone().requires_grad_(), camera)
    directions = torch.randn(PROBES, *feature.shape, generator=torch.Generator().manual_seed(0)).to(feature)
    gradients = [torch.autograd.grad(feature, activations, d, retain_graph=True)[0] for d in directions]
    return (torch.cat(gradients) * activations.detach()).sum(dim=1).square().mean(dim=0).sqrt()
