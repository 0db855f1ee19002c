"""The paper's graph: sections 3.2 to 3.4."""

from .channel_attention import ChannelAttention
from .layers import GraphLayers, GraphOptions

__all__ = ["ChannelAttention", "GraphLayers", "GraphOptions"]
