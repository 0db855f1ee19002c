"""Factories with the signature that `torchreid.models.build_model` calls.

Further keywords go to `MSGAReID`. As in torchreid's own factories, `use_gpu` moves nothing.
"""

from collections.abc import Callable
from typing import Any

from .msga import MSGAReID


def _factory(name: str, backbone: str) -> Callable[..., MSGAReID]:
    def build(
        num_classes: int, loss: str = "softmax", pretrained: bool = True, use_gpu: bool = True, **options: Any
    ) -> MSGAReID:
        options = {"backbone": backbone, **options}
        return MSGAReID(num_classes, name=name, loss=loss, pretrained=pretrained, **options)

    build.__doc__ = f"MSGA-ReID on timm's `{backbone}`."
    return build


msga_vit_base = _factory("msga_vit_base", "vit_base_patch16_224.augreg2_in21k_ft_in1k")
msga_vit_small = _factory("msga_vit_small", "vit_small_patch16_224.augreg_in21k_ft_in1k")
msga_vit_tiny = _factory("msga_vit_tiny", "vit_tiny_patch16_224.augreg_in21k_ft_in1k")
msga_vit_base_clip = _factory("msga_vit_base_clip", "vit_base_patch16_clip_quickgelu_224.openai")

MODELS = {
    "msga_vit_base": msga_vit_base,
    "msga_vit_small": msga_vit_small,
    "msga_vit_tiny": msga_vit_tiny,
    "msga_vit_base_clip": msga_vit_base_clip,
}
