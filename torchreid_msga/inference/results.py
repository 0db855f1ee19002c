"""Search results as a table, JSON or CSV."""

import csv
import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ..files import Kind, starts_like
from .gallery import Hit

_STARTS = (
    r"[^\n]*\n  (rank  similarity  path|no match)\r?\n",
    r'\[\s+\{\s+"query": "[^\n]*\s+"matches": ',
    '"query","rank","path","similarity"',
)
RESULTS = Kind("a file of search results", starts_like(f"^({'|'.join(_STARTS)})", within=8192))


class Query(NamedTuple):
    """An image, or a folder of one person's images; and the image that stands for it in a picture."""

    path: Path
    shown: Path


Results = list[tuple[Query, list[Hit]]]


def as_table(results: Results) -> str:
    lines = []
    for query, hits in results:
        lines += [printable_path(query.path), "  rank  similarity  path" if hits else "  no match"]
        lines += [
            f"  {n:4}  {hit.similarity:10.4f}  {printable_path(hit.path)}" for n, hit in enumerate(hits, 1)
        ]
        lines.append("")
    return "\n".join(lines)


def as_json(results: Results) -> str:
    records = [{"query": str(query.path.absolute()), "matches": _matches(hits)} for query, hits in results]
    return json.dumps(records, indent=2) + "\n"


def as_csv(results: Results) -> str:
    """Paths are absolute and quoted, so no cell starts as a spreadsheet's formula does.

    No match is a row of blanks.
    """
    text = io.StringIO()
    columns = ["query", "rank", "path", "similarity"]
    writer = csv.DictWriter(text, columns, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writeheader()
    writer.writerows(
        {"query": query.path.absolute(), **match}
        for query, hits in results
        for match in _matches(hits) or [{}]
    )
    return text.getvalue().encode(errors="backslashreplace").decode()


FORMATS: dict[str, Callable[[Results], str]] = {"table": as_table, "json": as_json, "csv": as_csv}


def _matches(hits: list[Hit]) -> list[dict[str, object]]:
    return [
        {"rank": rank, "path": str(hit.path), "similarity": round(hit.similarity, 6)}
        for rank, hit in enumerate(hits, 1)
    ]


def printable_path(path: str | Path) -> str:
    """A name with a line break or a terminal's control codes in it is shown escaped."""
    return str(path) if str(path).isprintable() else repr(str(path))
