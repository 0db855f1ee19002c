"""What a head is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..interface import Map, Outputs, Size, Targets


class Tokens(NamedTuple):
    """What the backbone and the paper's graph offer a head. Only what it calls is computed."""

    class_token: Callable[[], Tensor]  # [B, D]
    nodes: Callable[[], Tensor]  # [B, 1 + N, D], the class token first
    grid: Size  # the rows and columns of the N patches
    visibility_logits: Tensor | None  # [B, N], if the head `masks_attention`


class Pooled(NamedTuple):
    feature: Tensor  # [B, feature_dim], which enters the neck
    extras: Any = None


class Head(ABC):
    """Turns tokens into outputs. A head is a frozen dataclass, whose fields are options of the model.

    It holds no weights. The layers that it builds become children of the model, where torchreid's
    `staged_lr` and `fixbase_epoch` look for them, and its methods get that model back as `layers`.
    """

    @property
    def masks_attention(self) -> bool:
        """Whether the backbone should learn which patches are hidden, and not attend to them."""
        return False

    @property
    def needs_targets(self) -> bool:
        return False

    @property
    def num_parts(self) -> int:
        return 0

    @property
    def predicts_visibility(self) -> bool:
        return False

    @abstractmethod
    def build(self, dim: int, num_classes: int) -> dict[str, nn.Module]:
        """Its layers by name, among them the `neck` and the `classifier`."""

    @abstractmethod
    def pool(self, layers: Any, tokens: Tokens) -> Pooled:
        """This part is compiled with the backbone."""

    @abstractmethod
    def outputs(self, layers: Any, pooled: Pooled) -> Outputs:
        """From the neck on. Logits are needed only if `layers.training`."""

    def losses(self, outputs: Outputs, targets: Targets) -> dict[str, Tensor]:
        """Terms to add to the identity and metric losses."""
        return {}

    def maps(self, pooled: Pooled) -> dict[str, Map]:
        """Of the first image, by caption."""
        return {}


def bn_neck(width: int) -> nn.BatchNorm1d:
    """Luo et al.'s BNNeck. Its bias is a buffer, which stays zero when torchreid unfreezes all parameters."""
    neck = nn.BatchNorm1d(width)
    del neck.bias
    neck.register_buffer("bias", torch.zeros(width))
    return neck
