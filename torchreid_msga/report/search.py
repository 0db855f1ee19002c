"""A picture of search results."""

from pathlib import Path

from ..inference.results import Results, printable_path
from .strips import Match, Strip, draw_strips

PICTURE_QUERIES, PICTURE_MATCHES = 50, 20


def draw_results(results: Results, path: str | Path) -> None:
    """Draw the first `PICTURE_MATCHES` matches of the first `PICTURE_QUERIES` queries."""
    strips = []
    for query, hits in results[:PICTURE_QUERIES]:
        matches = [
            Match(str(h.path), f"{h.similarity:.3f} {printable_path(h.path.name)}")
            for h in hits[:PICTURE_MATCHES]
        ]
        strips.append(
            Strip(str(query.shown), matches, printable_path(query.path) + " · no match" * (not hits))
        )
    draw_strips(strips, path)
