"""What training, inference and reports know of a model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

Size = tuple[int, int]
Weights = dict[str, Tensor]


class Outputs(NamedTuple):
    """One forward pass over B images. Evaluation needs no `logits` or `features`."""

    embedding: Tensor  # [B, D], which is compared between images
    logits: tuple[Tensor, ...] = ()  # [B, identities], one for each classifier
    features: tuple[Tensor, ...] = ()  # what the triplet or contrastive loss works on
    visibility: Tensor | None = None  # [B, parts]: how much of each is in sight, from 0 to 1
    extras: Any = None  # whatever else the model's own loss terms need


class Targets(NamedTuple):
    """What augmentation knows of B training images."""

    visible: Tensor  # [B, H, W] from 0 to 1: the visibility mask
    frames: Tensor  # [B, 4]: the top, left, height and width of what is shown of the source image


class Map(NamedTuple):
    """Values [rows, columns] on a model's grid, for `explain`."""

    values: Tensor
    style: str  # "heat", from 0 up; "veil", 1 where clear and 0 where hatched; or "labels", -1 for none
    marked: tuple[int, int, int, int] | None = None  # a box to outline: left, top, right, bottom in pixels


class ReIDModel(ABC):
    """A model's `network` holds its weights. The defaults here are those of a model with no extras.

    Attributes:
        name: in torchreid's registry.
        options: the keywords that rebuild it.
        loss: "softmax" or "triplet", as it was built for.
        num_draws: how many uniform numbers decide one training image's random choices.
        needs_targets: whether training must give it `Targets`.
        uses_cameras: whether its features depend on the camera.
        num_parts: how many part vectors follow the whole body's in its embedding, all of one length.
        predicts_visibility: whether its outputs say how much of each part is in sight.
        static: whether it runs as one fixed graph that uses every parameter and holds in half precision.
    """

    name: str | None
    options: dict[str, Any]
    loss: str
    num_draws = 0
    needs_targets = False
    uses_cameras = False
    num_parts = 0
    predicts_visibility = False
    static = False

    @property
    @abstractmethod
    def network(self) -> nn.Module: ...

    @abstractmethod
    def encode(self, images: Tensor, cameras: Tensor | None = None, draws: Tensor | None = None) -> Any:
        """The part of the forward pass that may be compiled, from normalised images [B, 3, H, W]."""

    @abstractmethod
    def outputs(self, encoded: Any) -> Outputs:
        """The rest of it, which has the batch normalisation."""

    @abstractmethod
    def trace(self, images: Tensor, cameras: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The feature that enters the head, and the activations [B, C, rows, columns] to explain it by."""

    def losses(self, outputs: Outputs, targets: Targets) -> dict[str, Tensor]:
        """The model's own loss terms, by their names in the log."""
        return {}

    def maps(self, image: Tensor, camera: Tensor | None = None, patch: Size | None = None) -> dict[str, Map]:
        """What the model makes of one image [3, H, W], by caption. `patch` asks for that one's neighbours."""
        if patch:
            raise ValueError("this model has no graph layers, so no neighbours")
        return {}

    def to_pixels(self, values: Tensor, size: Size, mode: str = "bilinear") -> Tensor:
        """Values [rows, columns] on the model's grid as [H, W]."""
        return F.interpolate(values.float()[None, None], size, mode=mode)[0, 0]

    def levels(self) -> dict[nn.Parameter, int]:
        """For layer-wise rate decay: how far below the output each pretrained parameter lies."""
        return {}

    def fit(
        self, weights: Weights, options: dict[str, Any], cameras: Sequence[int]
    ) -> tuple[Weights, list[str]]:
        """The tensors that differ when `weights`, of a model with other `options`, are fitted to this one.

        `cameras` gives each of this model's cameras its index in the other, or -1. Also says what was done.
        """
        return {}, []

    def token_maps(self) -> Iterator[tuple[nn.Module, str, str]]:
        """The layers that run on every token, for inference to replace: each one's parent, name and role.

        Roles are "attention", "gelu", and for linear maps "linear", "after_gelu" and "after_relu".
        """
        return iter(())

    def set_grad_checkpointing(self, enable: bool = True) -> None:  # noqa: B027
        """Recompute activations in the backward pass, to save memory."""

    def unfuse_attention(self) -> None:  # noqa: B027
        """Compute attention as plain matrix products from now on."""

    def fix_size(self, size: Size) -> None:  # noqa: B027
        """Do now what each forward pass at this image size would do again."""
