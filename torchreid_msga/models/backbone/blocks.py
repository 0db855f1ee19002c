"""Running timm's transformer blocks with given drop-path choices, and without attention to hidden patches."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

VISIBLE_PRIOR = 2.0  # the logit that every patch starts with
ALIGNMENT = 8  # flash attention takes head widths that are a multiple of this
LEAST_BIAS = -1000.0  # keeps half precision finite once it is divided by the attention's scale


class PatchVisibility(nn.Module):
    """Predicts which patches are in sight, before an occluder has mixed into all tokens."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.score = nn.Linear(dim, 1)
        nn.init.zeros_(self.score.weight)
        nn.init.constant_(self.score.bias, VISIBLE_PRIOR)

    def forward(self, tokens: Tensor, patches: slice) -> tuple[Tensor, Tensor]:
        """Tokens [B, T, D] to logits [B, N] that `patches` are in sight, and a score bias [B, 1, 1, T]."""
        visible = self.score(F.layer_norm(tokens[:, patches], tokens.shape[2:]))[..., 0]
        bias = F.pad(-F.softplus(-visible), (patches.start, tokens.shape[1] - patches.stop))
        return visible, bias.to(visible.dtype)[:, None, None]


def _split_heads(attention: Any, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    q, k, v = attention.qkv(tokens).unflatten(2, (3, attention.num_heads, -1)).permute(2, 0, 3, 1, 4)
    return attention.q_norm(q), attention.k_norm(k), v


def _merge_heads(attention: Any, mixed: Tensor) -> Tensor:
    return attention.proj(attention.norm(mixed.transpose(1, 2).flatten(2)))


def attend_without_mask(attention: Any, tokens: Tensor, bias: Tensor) -> Tensor:
    """timm's `attention(tokens, attn_mask=bias)`, in a form that flash and cuDNN attention accept.

    They take no mask. So each key carries its bias in one more channel, where every query has a 1.
    """
    q, k, v = _split_heads(attention, tokens)
    width = q.shape[-1]
    extra = ALIGNMENT - width % ALIGNMENT
    channel = F.pad(bias.mT.clamp(min=LEAST_BIAS) / attention.scale, (width, extra - 1)).to(k.dtype)
    q, k, v = F.pad(q, (0, extra), value=1.0), F.pad(k, (0, extra)) + channel, F.pad(v, (0, extra))
    mixed = F.scaled_dot_product_attention(q, k, v, scale=attention.scale)[..., :width]
    return _merge_heads(attention, mixed)


def attend_unfused(attention: Any, tokens: Tensor, bias: Tensor | None) -> Tensor:
    """The same as plain matrix products. In bf16 on a CPU, they train twice as fast as the fused kernel."""
    q, k, v = _split_heads(attention, tokens)
    scores = (q * attention.scale) @ k.mT
    return _merge_heads(attention, (scores if bias is None else scores + bias).softmax(dim=-1) @ v)


def _attend(attention: Any, tokens: Tensor, bias: Tensor | None) -> Tensor:
    if getattr(attention, "fused_attn", False) and not getattr(attention, "gate", None):
        if tokens.is_cuda and bias is not None:
            return attend_without_mask(attention, tokens, bias)
        if tokens.is_cpu and attention.training and torch.is_autocast_enabled("cpu"):
            return attend_unfused(attention, tokens, bias)
    return attention(tokens, attn_mask=bias)


def run_block(block: Any, tokens: Tensor, gates: Tensor | None, bias: Tensor | None) -> Tensor:
    """One timm block on tokens [B, N, D].

    `gates` [B, 2] scale its two branches (drop path), and `bias` [B, 1, 1, N] adds to its attention scores.
    """
    attended = _attend(block.attn, block.norm1(tokens), bias)
    if gates is None:
        tokens = tokens + block.ls1(attended)
        return tokens + block.ls2(block.mlp(block.norm2(tokens)))
    tokens = torch.addcmul(tokens, block.ls1(attended), gates[:, 0, None, None])
    return torch.addcmul(tokens, block.ls2(block.mlp(block.norm2(tokens))), gates[:, 1, None, None])


def _working(module: nn.Module) -> set[str]:
    return {
        name for name, child in module.named_children() if not isinstance(child, nn.Identity | nn.Dropout)
    }


def layers_of(block: Any) -> Iterator[tuple[nn.Module, str, str]]:
    """`ReIDModel.token_maps` for one block.

    Attention and GELU are named only where they are the plain kind.
    """
    if _working(block.attn) == {"qkv", "proj"}:
        yield block, "attn", "attention"
    plain = _working(block.mlp) == {"fc1", "act", "fc2"} and isinstance(block.mlp.act, nn.GELU)
    if plain and block.mlp.act.approximate == "none":
        yield block.mlp, "act", "gelu"
    for parent in (block.attn, block.mlp):
        for name, child in list(parent.named_children()):
            if isinstance(child, nn.Linear):
                yield parent, name, "after_gelu" if plain and name == "fc2" else "linear"
