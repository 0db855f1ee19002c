"""Using a trained model: features, gallery search and export."""

from .extractor import Extractor, embed_folder

__all__ = ["Extractor", "embed_folder"]
