"""Search results as a table, JSON, CSV or a picture."""

import csv
import io
import json
from collections.abc import Callable
from pathlib import Path

from .gallery import Hit

Results = list[tuple[Path, list[Hit]]]  # each query's file and its matches

PICTURE_QUERIES, PICTURE_MATCHES = 50, 20


def as_table(results: Results) -> str:
    lines = []
    for query, hits in results:
        lines += [_printable(query), "  rank  similarity  path"]
        lines += [f"  {n:4}  {hit.similarity:10.4f}  {_printable(hit.path)}" for n, hit in enumerate(hits, 1)]
        lines.append("")
    return "\n".join(lines)


def as_json(results: Results) -> str:
    records = [{"query": str(query.absolute()), "matches": _matches(hits)} for query, hits in results]
    return json.dumps(records, indent=2) + "\n"


def as_csv(results: Results) -> str:
    """Paths are absolute and quoted, so no cell starts as a spreadsheet's formula does."""
    text = io.StringIO()
    columns = ["query", "rank", "path", "similarity"]
    writer = csv.DictWriter(text, columns, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writeheader()
    writer.writerows(
        {"query": query.absolute(), **match} for query, hits in results for match in _matches(hits)
    )
    return text.getvalue().encode(errors="backslashreplace").decode()


FORMATS: dict[str, Callable[[Results], str]] = {"table": as_table, "json": as_json, "csv": as_csv}


def draw_results(results: Results, path: str | Path) -> None:
    """Draw the first `PICTURE_MATCHES` matches of the first `PICTURE_QUERIES` queries."""
    from ..report import Match, Strip, draw_strips

    strips = []
    for query, hits in results[:PICTURE_QUERIES]:
        matches = [
            Match(str(h.path), f"{h.similarity:.3f} {_printable(h.path.name)}")
            for h in hits[:PICTURE_MATCHES]
        ]
        strips.append(Strip(str(query), matches, _printable(query)))
    draw_strips(strips, path)


def _matches(hits: list[Hit]) -> list[dict[str, object]]:
    return [
        {"rank": rank, "path": str(hit.path), "similarity": round(hit.similarity, 6)}
        for rank, hit in enumerate(hits, 1)
    ]


def _printable(path: str | Path) -> str:
    """A name with a line break or a terminal's control codes in it is shown escaped."""
    return str(path) if str(path).isprintable() else repr(str(path))
