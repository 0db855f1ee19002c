"""Figure 1: the whole network."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from torch import Tensor, nn

from .backbone import Backbone
from .graph import ChannelAttention, GraphLayers, GraphOptions
from .heads import Head
from .heads.base import Pooled, Tokens
from .interface import Map, Outputs, ReIDModel, Size, Targets, Weights


class MSGAReID(nn.Module, ReIDModel):
    """A backbone, the paper's graph with its channel attention, and a head. The factories build one.

    Every parameter lives in a child (`backbone`, `graph`, `channel`, and the head's layers), as torchreid's
    `staged_lr` and `fixbase_epoch` need.
    """

    static = True

    def __init__(
        self, name: str, num_classes: int, loss: str, backbone: Backbone, graph: GraphOptions, head: Head
    ) -> None:
        super().__init__()
        if loss not in ("softmax", "triplet"):
            raise ValueError(f"loss must be 'softmax' or 'triplet', not '{loss}'")
        self.name, self.loss, self.head, self.backbone = name, loss, head, backbone
        self.graph = GraphLayers(backbone.dim, graph)
        self.channel = ChannelAttention(backbone.dim, literal=graph.literal) if graph.layers else None
        layers: dict[str, Any] = head.build(backbone.dim, num_classes)
        for key, layer in layers.items():
            self.add_module(key, layer)

        self.feature_dim: int = layers["neck"].num_features
        self.options = asdict(backbone.options) | asdict(graph) | vars(head)
        self.num_draws, self.uses_cameras = backbone.num_draws, backbone.uses_cameras
        self.needs_targets, self.num_parts = head.needs_targets, head.num_parts
        self.predicts_visibility = head.predicts_visibility

    def pool(self, tokens: Tensor) -> Tensor:
        """Eq. 3-10: the ViT's tokens [B, 1 + N, D] to the graph's class token [B, D]."""
        feature = self.graph(tokens)
        return feature if self.channel is None else self.channel(tokens[:, 0]) * feature

    def nodes(self, tokens: Tensor) -> Tensor:
        """Eq. 3-10 for every token [B, 1 + N, D]."""
        nodes = self.graph.all_nodes(tokens)
        return nodes if self.channel is None else self.channel(tokens[:, :1]) * nodes

    def encode(self, images: Tensor, cameras: Tensor | None = None, draws: Tensor | None = None) -> Pooled:
        (tokens, visible), grid = self.backbone.encode(images, cameras, draws), self.backbone.grid_of(images)
        return self.head.pool(
            self, Tokens(lambda: self.pool(tokens), lambda: self.nodes(tokens), grid, visible)
        )

    def outputs(self, encoded: Pooled) -> Outputs:
        return self.head.outputs(self, encoded)

    def forward_features(self, x: Tensor, cameras: Tensor | None = None) -> Tensor:
        """Images [B, 3, H, W] to the feature that enters the neck [B, feature_dim]."""
        return self.encode(x, cameras).feature

    def forward(self, x: Tensor, return_featuremaps: bool = False, *, cameras: Tensor | None = None) -> Any:
        """As torchreid's models: the embedding [B, D], or in training the logits and perhaps the features.

        `x` is ImageNet-normalised. `cameras` [B] index the training cameras; -1 or None is unknown.
        `return_featuremaps` gives eq. 10 for the patch nodes, as a map [B, D, rows, columns].
        """
        if return_featuremaps:
            patches = self.nodes(self.backbone(x, cameras))[:, 1:]
            return patches.mT.unflatten(2, self.backbone.grid_of(x)).contiguous()
        outputs = self.outputs(self.encode(x, cameras))
        if not self.training:
            return outputs.embedding
        logits, features = (
            some[0] if len(some) == 1 else some for some in (outputs.logits, outputs.features)
        )
        return (logits, features) if self.loss == "triplet" else logits

    @property
    def network(self) -> nn.Module:
        return self

    def losses(self, outputs: Outputs, targets: Targets) -> dict[str, Tensor]:
        return self.head.losses(outputs, targets)

    def trace(self, images: Tensor, cameras: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The activations are the patch embeddings, since later tokens mix the whole image."""
        kept: list[Tensor] = []
        with self.backbone.patch_embed.register_forward_hook(lambda _, __, output: kept.append(output)):
            return self.forward_features(images, cameras), kept[0]

    def maps(self, image: Tensor, camera: Tensor | None = None, patch: Size | None = None) -> dict[str, Map]:
        maps, grid = self.head.maps(self.encode(image[None], camera)), self.backbone.grid_of(image)
        if not self.graph.layers:
            return maps | super().maps(image, camera, patch)
        patch = patch or (2 * grid[0] // 5, grid[1] // 2)  # on a standing person's chest
        tokens = self.backbone(image[None], camera)
        return maps | self.graph.maps(tokens, grid, patch, self.backbone.patch_box(patch))

    def to_pixels(self, values: Tensor, size: Size, mode: str = "bilinear") -> Tensor:
        return self.backbone.to_pixels(values, size, mode)

    def levels(self) -> dict[nn.Parameter, int]:
        return self.backbone.levels()

    def fit(
        self, weights: Weights, options: dict[str, Any], cameras: Sequence[int]
    ) -> tuple[Weights, list[str]]:
        if not {"backbone.pos_embed", "backbone.camera_embed"} <= weights.keys():
            return {}, []
        positions, table, changes = self.backbone.fit(
            weights["backbone.pos_embed"], weights["backbone.camera_embed"], options["image_size"], cameras
        )
        return {"backbone.pos_embed": positions, "backbone.camera_embed": table}, changes

    def token_maps(self) -> Iterator[tuple[nn.Module, str, str]]:
        yield from self.backbone.token_maps()
        yield from self.graph.token_maps()

    def set_grad_checkpointing(self, enable: bool = True) -> None:
        self.backbone.grad_checkpointing = self.graph.grad_checkpointing = enable

    def unfuse_attention(self) -> None:
        self.backbone.unfuse_attention()

    def fix_size(self, size: Size) -> None:
        self.backbone.fix_size(size)
