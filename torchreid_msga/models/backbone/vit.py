"""Section 3.1: a timm ViT with overlapping patches and a camera embedding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from ..interface import Size, Weights
from .blocks import PatchVisibility, layers_of, run_block
from .pretrained import plain_vit, tokens_and_positions


@dataclass(frozen=True)
class BackboneOptions:
    """
    Args:
        backbone: the timm name of a plain ViT.
        conv_stem: TransReID-SSL's stem before the patch embedding. Weights that have one turn it on.
        depth: how many of the ViT's blocks to keep; 0 is all.
        image_size: height and width that the position embedding is kept at; others work too.
    """

    backbone: str
    conv_stem: bool = False
    depth: int = 0
    image_size: Size = (256, 128)
    stride: int = 12
    num_cameras: int = 0
    camera_weight: float = 3.0
    camera_dropout: float = 0.25
    drop_path: float = 0.1

    def __post_init__(self) -> None:
        if not 0 <= self.drop_path < 1 or not 0 <= self.camera_dropout <= 1:
            raise ValueError("drop_path must be in [0, 1) and camera_dropout in [0, 1]")


def patch_grid(image_size: Size, patch: int, stride: int) -> Size:
    """Eq. 1: the rows and columns of patches in an image."""
    height, width = image_size
    if min(height, width) < patch:
        raise ValueError(f"an image of {height}x{width} is smaller than one {patch}x{patch} patch")
    return (height - patch) // stride + 1, (width - patch) // stride + 1


def resample_positions(positions: Tensor, old: Size, new: Size) -> Tensor:
    """Fit a position embedding [1, 1 + rows * columns, D] to another grid of patches."""
    if tuple(old) == tuple(new):
        return positions
    grid = positions[:, 1:].unflatten(1, old).permute(0, 3, 1, 2)
    grid = F.interpolate(grid, size=new, mode="bicubic", antialias=True)
    return torch.cat([positions[:, :1], grid.flatten(2).mT], dim=1)


class Backbone(nn.Module):
    """Eq. 2: ImageNet-normalised images [B, 3, H, W] to tokens [B, 1 + N, D], the class token first.

    Row 0 of the camera table is the unknown camera. Training hides a `camera_dropout` share of the
    cameras so that this row is learned. Register tokens take part in the blocks and are then dropped.
    A ViT without a class token gets the mean of its patches in that place.
    With `visibility`, the upper two thirds of the blocks attend to each patch as far as it is in sight.
    """

    input_scale: Tensor
    input_shift: Tensor
    drop_rates: Tensor

    def __init__(
        self,
        options: BackboneOptions,
        *,
        pretrained: bool,
        weights: Weights | None = None,
        visibility: bool = False,
    ) -> None:
        super().__init__()
        vit = plain_vit(options.backbone, pretrained=pretrained, weights=weights, conv_stem=options.conv_stem)
        stride, depth, (height, width) = options.stride, options.depth, options.image_size
        self.dim: int = vit.embed_dim
        self.patch: int = vit.patch_embed.patch_size[0]
        if not 1 <= stride <= self.patch:
            raise ValueError(f"stride must be from 1 to the patch size {self.patch}, not {stride}")
        self.stem: nn.Module | None = vit.patch_embed.conv
        if self.stem is not None and stride % 2:
            raise ValueError(f"a backbone with a convolution stem needs an even stride, not {stride}")
        if not 0 <= depth <= len(vit.blocks):
            raise ValueError(f"depth must be at most the backbone's {len(vit.blocks)} blocks, not {depth}")
        self.options = replace(options, conv_stem=self.stem is not None, image_size=(height, width))
        self.stride, self.grid = stride, patch_grid(options.image_size, self.patch, stride)
        self.uses_cameras = bool(options.camera_weight and options.num_cameras)
        self.grad_checkpointing = False

        self.patch_embed: nn.Conv2d = vit.patch_embed.proj
        self.patch_embed.stride = (stride if self.stem is None else stride // 2,) * 2
        self.cls_token, registers, positions = tokens_and_positions(vit)
        self.registers = None if registers is None else nn.Parameter(registers)
        positions = resample_positions(positions, vit.patch_embed.grid_size, self.grid)
        self.pos_embed = nn.Parameter(positions.contiguous())
        self.camera_embed = nn.Parameter(torch.zeros(1 + options.num_cameras, self.dim))
        self.norm_pre, self.blocks, self.norm = vit.norm_pre, vit.blocks, vit.norm
        if 0 < depth < len(vit.blocks):  # the last norm's weights were made for the last block
            self.blocks, self.norm = vit.blocks[:depth], nn.LayerNorm(self.dim)
        self.visibility = PatchVisibility(self.dim) if visibility else None

        mean, std, own_mean, own_std = (
            torch.tensor(values).view(3, 1, 1)
            for values in (
                IMAGENET_DEFAULT_MEAN,
                IMAGENET_DEFAULT_STD,
                vit.pretrained_cfg["mean"],
                vit.pretrained_cfg["std"],
            )
        )
        self.register_buffer("input_scale", std / own_std)
        self.register_buffer("input_shift", (mean - own_mean) / own_std)
        rates = torch.linspace(0, options.drop_path, len(self.blocks)).repeat_interleave(2)
        self.register_buffer("drop_rates", rates, persistent=False)

    @property
    def num_draws(self) -> int:
        """How many uniform numbers decide one training image's camera dropout and drop path."""
        return 1 + len(self.drop_rates)

    def levels(self) -> dict[nn.Parameter, int]:
        """How far below the output each parameter lies: the last norm at 0, the last block at 1, ..."""
        levels = dict.fromkeys(self.parameters(), len(self.blocks) + 1)
        for level, module in enumerate([self.norm, *reversed(self.blocks)]):
            levels |= dict.fromkeys(module.parameters(), level)
        if self.visibility is not None:
            levels |= dict.fromkeys(self.visibility.parameters(), 0)  # it starts from nothing
        return levels

    def token_maps(self) -> Iterator[tuple[nn.Module, str, str]]:
        for block in self.blocks:
            yield from layers_of(block)

    def unfuse_attention(self) -> None:
        """Compute attention as plain matrix products from now on."""
        block: Any
        for block in self.blocks:
            block.attn.fused_attn = False

    def camera_rows(self, cameras: Tensor | None, draws: Tensor | None) -> Tensor:
        """The camera embedding [B or 1, 1, D]. An id outside the table is the unknown camera."""
        if cameras is None:
            return self.camera_embed[None, :1]
        known = (cameras >= 0) & (cameras < len(self.camera_embed) - 1)
        if draws is not None:
            known = known & (draws[:, 0] >= self.options.camera_dropout)
        return F.embedding((cameras + 1) * known, self.camera_embed)[:, None]

    def embed(self, images: Tensor) -> Tensor:
        """Images [B, 3, H, W] to the class token, if there is one, and the patches, with their positions."""
        images = torch.addcmul(self.input_shift, images, self.input_scale)
        if self.stem is not None:
            images = self.stem(images[:, :, : images.shape[2] // 2 * 2, : images.shape[3] // 2 * 2])
        maps = self.patch_embed(images)
        positions = resample_positions(self.pos_embed, self.grid, (maps.shape[2], maps.shape[3]))
        tokens = maps.flatten(2).mT
        if self.cls_token is None:
            return tokens + positions[:, 1:]
        return F.pad(tokens, (0, 0, 1, 0)) + torch.cat(
            [positions[:, :1] + self.cls_token, positions[:, 1:]], dim=1
        )

    def forward(self, images: Tensor, cameras: Tensor | None = None, draws: Tensor | None = None) -> Tensor:
        """`draws` [B, num_draws] are each image's random numbers in training; by default, fresh ones."""
        return self.encode(images, cameras, draws)[0]

    def encode(
        self, images: Tensor, cameras: Tensor | None, draws: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """`forward`, and with `visibility` the logits [B, N] that each patch is in sight."""
        if not self.training:
            draws = None
        elif draws is None:
            draws = torch.rand(images.shape[0], self.num_draws, device=images.device)

        tokens = self.embed(images)
        patches = slice(0 if self.cls_token is None else 1, tokens.shape[1])
        if self.registers is not None:
            # Padding and adding, unlike joining, needs no batch size, which an ONNX graph would have to
            # compute.
            count = self.registers.shape[1]
            tokens = F.pad(tokens, (0, 0, 0, count)) + F.pad(self.registers, (0, 0, patches.stop, 0))
        tokens = self.norm_pre(tokens + self.options.camera_weight * self.camera_rows(cameras, draws))

        gates = visible = bias = None
        if draws is not None and self.options.drop_path > 0:
            gates = (draws[:, 1:] >= self.drop_rates) / (1 - self.drop_rates)
        for depth, block in enumerate(self.blocks):
            if self.visibility is not None and depth == len(self.blocks) // 3:
                visible, bias = self.visibility(tokens, patches)
            pair = None if gates is None else gates[:, 2 * depth : 2 * depth + 2]
            if self.grad_checkpointing and self.training:
                tokens = checkpoint(run_block, block, tokens, pair, bias, use_reentrant=False)
            else:
                tokens = run_block(block, tokens, pair, bias)
        tokens = self.norm(tokens[:, : patches.stop])
        if self.cls_token is None:
            tokens = torch.cat([tokens.mean(dim=1, keepdim=True), tokens], dim=1)
        return tokens, visible

    def grid_of(self, images: Tensor) -> Size:
        """The rows and columns of patches in images [..., H, W]."""
        return patch_grid((images.shape[-2], images.shape[-1]), self.patch, self.stride)

    def patch_box(self, patch: Size) -> tuple[int, int, int, int]:
        """The first and last pixel of the patch at this row and column: left, top, right, bottom."""
        top, left = (place * self.stride for place in patch)
        return left, top, left + self.patch - 1, top + self.patch - 1

    def to_pixels(self, values: Tensor, size: Size, mode: str) -> Tensor:
        """A map [rows, columns] as [H, W], with each value at the centre of the patch that it stands for."""
        margin = (self.patch - self.stride) // 2
        values = F.interpolate(values.float()[None, None], scale_factor=self.stride, mode=mode)
        below, right = (full - margin - part for full, part in zip(size, values.shape[2:]))
        return F.pad(values, (margin, right, margin, below), mode="replicate")[0, 0]

    def fix_size(self, size: Size) -> None:
        """Keep the position embedding at this image size from now on."""
        grid = patch_grid(size, self.patch, self.stride)
        self.pos_embed = nn.Parameter(resample_positions(self.pos_embed.detach(), self.grid, grid))
        self.grid = grid

    def fit(
        self, positions: Tensor, table: Tensor, size: Size, cameras: Sequence[int]
    ) -> tuple[Tensor, Tensor, list[str]]:
        """Another backbone's position and camera embeddings, fitted to this one's size and `cameras`."""
        grid, changes = patch_grid(size, self.patch, self.stride), []
        if grid != self.grid:
            changes.append(f"position embedding from image size {tuple(size)} to {self.options.image_size}")
        count = self.options.num_cameras
        if not cameras and count == len(table) - 1:  # a model built by hand has cameras without names
            cameras = range(count)
        rows = [camera + 1 for camera in cameras] + [0] * (count - len(cameras))
        if 0 in rows and self.uses_cameras:
            changes.append(f"camera embedding: {rows.count(0)} new cameras start from the unknown camera")
        return resample_positions(positions, grid, self.grid), table[[0, *rows]], changes
