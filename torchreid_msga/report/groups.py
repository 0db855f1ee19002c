"""What `group` writes: a CSV file that `train` reads, and a page to look through."""

import csv
import hashlib
import io
import os
import re
from pathlib import Path

from ..data.datasets.queries import evenly
from ..data.images import read_image
from ..errors import UserError
from ..files import Kind, check_replaceable, write_text
from ..progress import progress
from ..tracks import Groups
from .page import PAGE, write_page
from .rows import HEIGHT, WIDTH, Row, Tile, fit

SHOWN_GROUPS, SHOWN_IMAGES = 300, 10


def _is_unedited(path: Path) -> bool:
    """People mend these labels by hand. The page beside the table holds the hash of what was written."""
    with path.with_suffix(".html").open("rb") as page:
        written = re.search(rb'data-table="(\w+)"', page.read(1 << 15))
    return bool(written) and written[1].decode() == _digest(path.read_text(encoding="utf-8"))  # type: ignore[index]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


TABLE = Kind("an unedited table of groups", _is_unedited)


def check_outputs(output: Path) -> None:
    if output.suffix != ".csv":
        raise UserError(f"The groups are written as a table, so {output} must end in .csv.")
    check_replaceable(output, TABLE)
    check_replaceable(output.with_suffix(".html"), PAGE)


def _relative(path: Path, folder: Path) -> str:
    """It starts with a dot, so no spreadsheet takes it for a formula."""
    text = Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()
    return text if text.startswith("../") else f"./{text}"


def write_groups(groups: Groups, output: Path) -> Path:
    """Write the table as `output` and the page beside it, whose path is returned."""
    check_outputs(output)
    named = {f"person-{number:05}": paths for number, paths in enumerate(groups.people, 1)}
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(["path", "identity"])
    writer.writerows(
        (_relative(path, output.parent), name) for name, paths in named.items() for path in sorted(paths)
    )
    writer.writerows((_relative(path, output.parent), -1) for path in groups.alone)

    rows = [
        Row(
            f"{name} · {len(paths):,} images",
            [
                Tile(fit(read_image(path, at_least=(WIDTH, HEIGHT))), path.name)
                for path in evenly(paths, SHOWN_IMAGES)
            ],
        )
        for name, paths in progress(evenly(list(named.items()), SHOWN_GROUPS), "Drawing", unit="group")
    ]
    write_text(output, TABLE, text.getvalue())
    return write_page(
        output.with_suffix(".html"),
        template="groups.html",
        title=f"{len(named):,} groups of images",
        table=output.name,
        digest=_digest(text.getvalue()),
        count=len(named),
        images=sum(map(len, groups.people)),
        alone=len(groups.alone),
        rows=rows,
    )
