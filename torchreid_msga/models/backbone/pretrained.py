"""Starting weights: a plain timm ViT, from the hub or from tensors, with its extra tokens sorted out."""

import math
from typing import Any

import timm
import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn

from ..interface import Size

STEM_WIDTH = 64
HUB_FILES = {"vit_base_patch16_clip_quickgelu_224.openai": "open_clip_model.safetensors"}  # no pickle


class InstanceBatchNorm(nn.Module):
    """IBN-Net's layer: instance normalisation on the first half of the channels, batch on the second."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.IN, self.BN = nn.InstanceNorm2d(channels // 2, affine=True), nn.BatchNorm2d(channels // 2)

    def forward(self, maps: Tensor) -> Tensor:
        first, second = maps.chunk(2, dim=1)
        return torch.cat([self.IN(first), self.BN(second)], dim=1)


def convolution_stem() -> nn.Sequential:
    """The stem of TransReID-SSL's "ICS" models. It halves the image, and so the patches that follow."""
    layers: list[nn.Module] = []
    for inputs, kernel, stride, norm in (
        (3, 7, 2, InstanceBatchNorm),
        (STEM_WIDTH, 3, 1, InstanceBatchNorm),
        (STEM_WIDTH, 3, 1, nn.BatchNorm2d),
    ):
        convolution = nn.Conv2d(inputs, STEM_WIDTH, kernel, stride, kernel // 2, bias=False)
        layers += [convolution, norm(STEM_WIDTH), nn.ReLU()]
    return nn.Sequential(*layers)


def _is_plain(vit: nn.Module) -> bool:
    return (
        isinstance(vit, timm.models.VisionTransformer)
        and type(vit.patch_embed) is timm.layers.PatchEmbed
        and isinstance(vit.patch_embed.norm, nn.Identity)
        and vit.pos_embed is not None
        and all(type(block) is Block for block in vit.blocks)
    )


def plain_vit(name: str, *, pretrained: bool, weights: dict[str, Tensor] | None, conv_stem: bool) -> Any:
    """timm's model `name`, filled with `weights` if there are any. They may bring a convolution stem."""
    overlay = {"hf_hub_filename": HUB_FILES[name]} if name in HUB_FILES else None
    vit: Any = timm.create_model(
        name, pretrained=pretrained and weights is None, pretrained_cfg_overlay=overlay, num_classes=0
    )
    if not _is_plain(vit):
        raise ValueError(f"backbone '{name}' is not a plain ViT with a learned position embedding")
    vit.attn_pool, vit.patch_embed.conv = None, None
    if isinstance(vit.norm, nn.Identity):  # a model that pools first has its last norm here
        vit.norm, vit.fc_norm = vit.fc_norm, vit.norm
    if conv_stem or any(key.startswith("patch_embed.conv.") for key in weights or ()):
        vit.patch_embed.conv = convolution_stem()
        vit.patch_embed.proj = nn.Conv2d(STEM_WIDTH, vit.embed_dim, vit.patch_embed.patch_size[0] // 2)
    if weights is not None:
        _fill(vit, name, weights)
    return vit


def _fill(vit: Any, name: str, weights: dict[str, Tensor]) -> None:
    """All of the ViT's tensors, or an error. Only the position embedding may be for another image size."""
    weights = {key.replace("fc_norm.", "norm."): value for key, value in weights.items()}
    positions = weights.get("pos_embed")
    if positions is not None and positions.shape[::2] == vit.pos_embed.shape[::2]:
        prefix = 0 if vit.no_embed_class else vit.num_prefix_tokens
        vit.patch_embed.grid_size = _grid_of(positions.shape[1] - prefix)
        vit.pos_embed = nn.Parameter(torch.empty(positions.shape))
    own = vit.state_dict()
    fitting = {key for key in own.keys() & weights.keys() if own[key].shape == weights[key].shape}
    if wrong := sorted((own.keys() | weights.keys()) - fitting):
        raise ValueError(
            f"the starting weights do not fit backbone '{name}': {len(wrong)} tensors are missing, "
            f"unexpected or of another shape, such as {wrong[0]}"
        )
    vit.load_state_dict(weights)


def _grid_of(patches: int) -> Size:
    """No count fits two of these shapes, so a file need not say which it has."""
    for tall in (1, 2, 3):
        columns = math.isqrt(patches // tall)
        if tall * columns**2 == patches:
            return tall * columns, columns
    raise ValueError(f"the starting weights' {patches} positions are not of a 1:1, 2:1 or 3:1 image")


def tokens_and_positions(vit: Any) -> tuple[Tensor | None, Tensor | None, Tensor]:
    """The class token [1, 1, D], the other extra tokens [1, R, D], and the positions [1, 1 + N, D].

    Register and distillation tokens come back with their positions added. The first position is the
    class token's, and zero where it has none.
    """
    positions, count = vit.pos_embed.detach(), vit.num_prefix_tokens
    if vit.no_embed_class:
        positions = nn.functional.pad(positions, (0, 0, count, 0))
    if vit.cls_token is None:
        positions, count = nn.functional.pad(positions, (0, 0, 1, 0)), count + 1
    extra = [token for token in (getattr(vit, "dist_token", None), vit.reg_token) if token is not None]
    registers = torch.cat(extra, dim=1).detach() + positions[:, 1:count] if extra else None
    return vit.cls_token, registers, torch.cat([positions[:, :1], positions[:, count:]], dim=1)
