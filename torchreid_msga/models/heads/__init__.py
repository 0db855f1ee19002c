"""The heads, by their names in `msga.head`."""

from .base import Head
from .class_token import GlobalHead
from .parts import PartHead

HEADS: dict[str, type[Head]] = {
    "global": GlobalHead,
    "parts": PartHead,
}

__all__ = ["HEADS", "Head"]
