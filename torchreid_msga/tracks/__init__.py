"""Who is who without labels: linking a tracker's tracks, and sorting crops into people."""

from .grouping import Groups, group_images
from .linking import Join, Linked, link_tracks

__all__ = ["Groups", "Join", "Linked", "group_images", "link_tracks"]
