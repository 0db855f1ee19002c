"""Pictures of ranked lists, heat maps, occlusion curves and the HTML report."""

from .ranked import save_ranked_lists
from .run_report import write_report
from .strips import Match, Strip, draw_strips

__all__ = ["Match", "Strip", "draw_strips", "save_ranked_lists", "write_report"]
