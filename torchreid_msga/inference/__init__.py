"""Using a trained model: features, gallery search and export."""

from .description import Description
from .export import export_onnx
from .extractor import Extractor, embed_folder
from .gallery import Gallery, Hit
from .indexing import Update, update_index

__all__ = [
    "Description",
    "Extractor",
    "Gallery",
    "Hit",
    "Update",
    "embed_folder",
    "export_onnx",
    "update_index",
]
