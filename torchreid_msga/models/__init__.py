"""The MSGA-ReID network. This folder imports only torch and timm, so it can be copied into torchreid."""

from .adapter import as_reid_model
from .factories import (
    MODELS,
    msga_vit_base,
    msga_vit_base_clip,
    msga_vit_small,
    msga_vit_small_dinov2,
    msga_vit_tiny,
)
from .heads import HEADS
from .interface import ReIDModel
from .msga import MSGAReID

__all__ = [
    "HEADS",
    "MODELS",
    "MSGAReID",
    "ReIDModel",
    "as_reid_model",
    "msga_vit_base",
    "msga_vit_base_clip",
    "msga_vit_small",
    "msga_vit_small_dinov2",
    "msga_vit_tiny",
]
