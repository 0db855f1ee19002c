"""What a model looks at: figure 7's gradient heat map, and the graph layers' attention and edges."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..errors import UserError
from ..models import MSGAReID
from ..models.backbone import Size, patch_grid
from ..models.graph import adjacency

PROBES = 16


class GraphMaps(NamedTuple):
    """One graph layer, on the grid of patches [rows, columns]."""

    attention: Tensor  # the class token's α, averaged over heads and scales
    neighbours: Tensor  # bool: the patches joined to the chosen one


@torch.enable_grad()
def heat_map(model: nn.Module, image: Tensor, camera: Tensor | None = None) -> Tensor:
    """How far each place of a normalised image [3, H, W] moves the feature, as a map [rows, columns].

    With a_p the activations at place p, this is |(∂ feature / ∂ a_p) a_p|. It needs no class to aim
    at, and unlike the gradient of the feature's length it does not vanish if the feature is normalised.
    The length is estimated from the gradients of the feature's projections on `PROBES` fixed directions.
    """
    feature, activations = _trace(model, image[None].clone().requires_grad_(), camera)
    directions = torch.randn(PROBES, *feature.shape, generator=torch.Generator().manual_seed(0)).to(feature)
    gradients = [torch.autograd.grad(feature, activations, d, retain_graph=True)[0] for d in directions]
    return (torch.cat(gradients) * activations.detach()).sum(dim=1).square().mean(dim=0).sqrt()


def _trace(model: nn.Module, images: Tensor, camera: Tensor | None) -> tuple[Tensor, Tensor]:
    """The feature that enters the head, and the activations [1, C, rows, columns] to explain it by.

    Those are an MSGA model's patch embeddings, since later tokens mix the whole image. In any other
    model they are the last output that is still laid out like the image.
    """
    maps: list[Tensor] = []
    aspect = images.shape[2] / images.shape[3]

    def keep(_module: nn.Module, _inputs: object, output: object) -> None:
        if isinstance(output, Tensor) and output.ndim == 4 and output.requires_grad:
            rows, columns = output.shape[2:]
            if isinstance(model, MSGAReID) or (columns > 1 and abs(math.log2(rows / columns / aspect)) < 1):
                maps[:] = [output]

    watched = [model.backbone.patch_embed] if isinstance(model, MSGAReID) else list(model.modules())
    hooks = [module.register_forward_hook(keep) for module in watched]
    try:
        feature = model.forward_features(images, camera) if isinstance(model, MSGAReID) else model(images)
    finally:
        for hook in hooks:
            hook.remove()
    return feature, maps[0] if maps else images


def choose_patch(model: MSGAReID, size: Size, patch: Size | None) -> Size:
    """`patch`, if the model has it at this image size; by default, one on a standing person's chest."""
    rows, columns = patch_grid(size, model.backbone.patch, model.backbone.stride)
    row, column = patch or (2 * rows // 5, columns // 2)
    if not (0 <= row < rows and 0 <= column < columns):
        raise UserError(
            f"There is no patch {row} {column}. Choose a row from 0 to {rows - 1} "
            f"and a column from 0 to {columns - 1}."
        )
    return row, column


@torch.no_grad()
def graph_maps(model: MSGAReID, image: Tensor, patch: Size, camera: Tensor | None = None) -> list[GraphMaps]:
    """Eq. 7's weights for the class token and eq. 5's edges for `patch`, in each graph layer."""
    grid = patch_grid((image.shape[1], image.shape[2]), model.backbone.patch, model.backbone.stride)
    node = 1 + patch[0] * grid[1] + patch[1]
    nodes, maps = model.backbone(image[None], camera), []
    for layer in model.graph.layers:
        attention = layer.attention_weights(nodes)[0, :, 0, 1:].mean(dim=0)
        maps.append(GraphMaps(attention.view(grid), adjacency(nodes)[0, node, 1:].view(grid)))
        nodes = layer(nodes)
    return maps


def to_pixels(model: nn.Module, values: Tensor, size: Size, mode: str = "bilinear") -> Tensor:
    """A map [rows, columns] as [H, W], with each value at the centre of the patch that it stands for."""
    values = values.float()[None, None]
    if not isinstance(model, MSGAReID):
        return F.interpolate(values, size, mode=mode)[0, 0]
    margin = (model.backbone.patch - model.backbone.stride) // 2
    values = F.interpolate(values, scale_factor=model.backbone.stride, mode=mode)
    below, right = (full - margin - part for full, part in zip(size, values.shape[2:]))
    return F.pad(values, (margin, right, margin, below), mode="replicate")[0, 0]
