"""Factories with the signature that `torchreid.models.build_model` calls.

Further keywords are the fields of `BackboneOptions`, of `GraphOptions` and of the head. As in torchreid's
own factories, `use_gpu` moves nothing.
"""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

from .backbone import Backbone, BackboneOptions
from .graph import GraphOptions
from .heads import HEADS
from .interface import Weights
from .msga import MSGAReID


def _take(kind: Any, options: dict[str, Any]) -> Any:
    """The dataclass `kind`, filled with its share of `options`, which are taken out."""
    return kind(**{field.name: options.pop(field.name) for field in fields(kind) if field.name in options})


def _factory(name: str, timm_name: str) -> Callable[..., MSGAReID]:
    def build(
        num_classes: int,
        loss: str = "softmax",
        pretrained: bool = True,
        use_gpu: bool = True,
        *,
        head: str = "",
        weights: Weights | None = None,
        **options: Any,
    ) -> MSGAReID:
        options["backbone"] = options.get("backbone") or timm_name
        kind = head or ("parts" if options.get("parts") else "global")
        if kind not in HEADS:
            raise ValueError(f"head must be one of {', '.join(HEADS)}, not '{kind}'")
        vit, graph, chosen = (_take(part, options) for part in (BackboneOptions, GraphOptions, HEADS[kind]))
        of_heads = {field.name: field.default for other in HEADS.values() for field in fields(other)}  # type: ignore[arg-type]
        for key, value in options.items():
            if key not in of_heads or (value and not of_heads[key]):  # switches on what this head lacks
                raise ValueError(f"a model with the {kind} head has no option {key}")
        backbone = Backbone(vit, pretrained=pretrained, weights=weights, visibility=chosen.masks_attention)
        model = MSGAReID(name, num_classes, loss, backbone, graph, chosen)
        model.options |= options | {"head": head}
        return model

    build.__doc__ = f"MSGA-ReID on timm's `{timm_name}`. `weights`, under timm's names, replace its own."
    return build


msga_vit_base = _factory("msga_vit_base", "vit_base_patch16_224.augreg2_in21k_ft_in1k")
msga_vit_small = _factory("msga_vit_small", "vit_small_patch16_224.augreg_in21k_ft_in1k")
msga_vit_tiny = _factory("msga_vit_tiny", "vit_tiny_patch16_224.augreg_in21k_ft_in1k")
msga_vit_base_clip = _factory("msga_vit_base_clip", "vit_base_patch16_clip_quickgelu_224.openai")
msga_vit_small_dinov2 = _factory("msga_vit_small_dinov2", "vit_small_patch14_reg4_dinov2.lvd142m")

MODELS = {
    "msga_vit_base": msga_vit_base,
    "msga_vit_small": msga_vit_small,
    "msga_vit_tiny": msga_vit_tiny,
    "msga_vit_base_clip": msga_vit_base_clip,
    "msga_vit_small_dinov2": msga_vit_small_dinov2,
}
