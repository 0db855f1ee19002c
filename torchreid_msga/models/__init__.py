"""The MSGA-ReID network. This folder imports only torch and timm, so it can be copied into torchreid."""

from .factories import MODELS, msga_vit_base, msga_vit_base_clip, msga_vit_small, msga_vit_tiny
from .msga import MSGAReID

__all__ = ["MODELS", "MSGAReID", "msga_vit_base", "msga_vit_base_clip", "msga_vit_small", "msga_vit_tiny"]
