"""Figure 1: the whole network."""

from typing import Any

import torch
from torch import Tensor, nn

from .backbone import Backbone, Size, patch_grid
from .channel_attention import ChannelAttention
from .graph_layers import GraphLayers
from .parts import CosineClassifiers, Edges, PartGraph


class MSGAReID(nn.Module):
    """ViT, multi-scale graph attention, channel attention, BN neck and identity classifier.

    Every parameter lives in a child (`backbone`, `graph`, `channel`, `parts`, `neck`, `classifier`), as
    torchreid's `staged_lr` and `fixbase_epoch` need. `options` holds the keywords that rebuild it.

    Args:
        name: its name in torchreid's registry.
        backbone: the timm name of a plain ViT.
        weights: the ViT's starting weights under timm's names, in place of the pretrained ones.
        conv_stem: TransReID-SSL's stem before the patch embedding. `weights` that have one turn it on.
        depth: how many of the ViT's blocks to keep; 0 is all.
        image_size: height and width that the position embedding is kept at; others work too.
        layers: graph layers. 0 is the plain ViT, without channel attention either.
        literal: eq. 8-10 as printed.
        parts: part nodes, which the paper lacks. The feature is then 1 + `parts` unit vectors in a row,
            each with a cosine classifier whose logits reach `logit_scale`.
        part_graph: whether their edges are learned and hidden patches cut off, or they are plain stripes.
    """

    def __init__(
        self,
        num_classes: int,
        *,
        name: str,
        backbone: str,
        loss: str = "softmax",
        pretrained: bool = True,
        weights: dict[str, Tensor] | None = None,
        conv_stem: bool = False,
        depth: int = 0,
        image_size: Size = (256, 128),
        stride: int = 12,
        layers: int = 3,
        heads: int = 8,
        literal: bool = False,
        aggregation: str = "dense",
        parts: int = 0,
        part_graph: bool = True,
        logit_scale: float = 12.0,
        num_cameras: int = 0,
        camera_weight: float = 3.0,
        camera_dropout: float = 0.25,
        drop_path: float = 0.1,
    ) -> None:
        super().__init__()
        if loss not in ("softmax", "triplet"):
            raise ValueError(f"loss must be 'softmax' or 'triplet', not '{loss}'")
        if not 0 <= drop_path < 1 or not 0 <= camera_dropout <= 1:
            raise ValueError("drop_path must be in [0, 1) and camera_dropout in [0, 1]")
        self.name, self.loss = name, loss
        vit: dict[str, Any] = {
            "depth": depth,
            "image_size": tuple(image_size),
            "stride": stride,
            "num_cameras": num_cameras,
            "camera_weight": camera_weight,
            "camera_dropout": camera_dropout,
            "drop_path": drop_path,
        }
        graph: dict[str, Any] = {
            "layers": layers,
            "heads": heads,
            "literal": literal,
            "aggregation": aggregation,
        }
        self.backbone = Backbone(
            backbone,
            pretrained=pretrained,
            weights=weights,
            conv_stem=conv_stem,
            visibility=bool(parts and part_graph),
            **vit,
        )
        self.options = {"backbone": backbone, "conv_stem": self.backbone.stem is not None, **vit, **graph}
        self.options |= {"parts": parts, "part_graph": part_graph, "logit_scale": logit_scale}
        dim = self.backbone.dim
        self.feature_dim = (1 + parts) * dim
        self.graph = GraphLayers(dim, **graph)
        self.channel = ChannelAttention(dim, literal=literal) if layers else None
        self.parts = PartGraph(dim, parts, learned=part_graph) if parts else None
        self.neck = nn.BatchNorm1d(self.feature_dim)
        del self.neck.bias  # a buffer stays zero when torchreid unfreezes all parameters
        self.neck.register_buffer("bias", torch.zeros(self.feature_dim))
        self.classifier: nn.Linear | CosineClassifiers
        if parts:
            self.classifier = CosineClassifiers(1 + parts, num_classes, dim, logit_scale)
        else:
            self.classifier = nn.Linear(dim, num_classes, bias=False)
            nn.init.normal_(self.classifier.weight, std=0.001)

    def set_grad_checkpointing(self, enable: bool = True) -> None:
        """Recompute each block and graph layer in the backward pass, to save memory."""
        self.backbone.grad_checkpointing = self.graph.grad_checkpointing = enable

    def pool(self, tokens: Tensor) -> Tensor:
        """Eq. 3-10: the ViT's tokens [B, 1 + N, D] to the feature that enters the head [B, D]."""
        feature = self.graph(tokens)
        return feature if self.channel is None else self.channel(tokens[:, 0]) * feature

    def nodes(self, tokens: Tensor) -> Tensor:
        """Eq. 3-10 for every token [B, 1 + N, D]."""
        nodes = self.graph.all_nodes(tokens)
        return nodes if self.channel is None else self.channel(tokens[:, :1]) * nodes

    def grid(self, x: Tensor) -> Size:
        """The rows and columns of patches in images [B, 3, H, W]."""
        return patch_grid((x.shape[2], x.shape[3]), self.backbone.patch, self.backbone.stride)

    def encode(
        self, x: Tensor, cameras: Tensor | None = None, draws: Tensor | None = None
    ) -> tuple[Tensor, Edges | None]:
        """`forward_features`, and the part graph's edges if they are learned."""
        (tokens, visible), grid = self.backbone.encode(x, cameras, draws), self.grid(x)
        if self.parts is None:
            return self.pool(tokens), None
        nodes, edges = self.parts(self.nodes(tokens), grid)
        if visible is None:
            return nodes.flatten(1), None
        return nodes.flatten(1), Edges(visible.unflatten(1, grid), edges.unflatten(1, grid))

    def forward_features(
        self, x: Tensor, cameras: Tensor | None = None, draws: Tensor | None = None
    ) -> Tensor:
        """Images [B, 3, H, W] to the feature that enters the head [B, feature_dim]."""
        return self.encode(x, cameras, draws)[0]

    def forward_head(self, feature: Tensor) -> Any:
        """The BN neck and, in training, the classifier."""
        embedding = classified = self.neck(feature)
        if self.parts is not None:
            classified = nn.functional.normalize(embedding.unflatten(1, (-1, self.backbone.dim)), dim=-1)
            embedding = feature = classified.flatten(1)
        if not self.training:
            return embedding
        logits = self.classifier(classified)
        return (logits, feature) if self.loss == "triplet" else logits

    def featuremaps(self, x: Tensor, cameras: Tensor | None = None) -> Tensor:
        """Eq. 10 for the patch nodes, as a map [B, D, rows, columns]."""
        return self.nodes(self.backbone(x, cameras))[:, 1:].mT.unflatten(2, self.grid(x)).contiguous()

    def forward(self, x: Tensor, return_featuremaps: bool = False, *, cameras: Tensor | None = None) -> Any:
        """The embedding [B, D]; in training the logits, with the triplet feature if `loss` is "triplet".

        `x` is ImageNet-normalised. `cameras` [B] index the training cameras; -1 or None is unknown.
        """
        if return_featuremaps:
            return self.featuremaps(x, cameras)
        return self.forward_head(self.forward_features(x, cameras))
