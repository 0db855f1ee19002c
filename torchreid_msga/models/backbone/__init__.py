"""Section 3.1: the ViT."""

from .vit import Backbone, BackboneOptions, patch_grid

__all__ = ["Backbone", "BackboneOptions", "patch_grid"]
