"""Augmentations: steps over one batch type, which carries the visibility mask."""
