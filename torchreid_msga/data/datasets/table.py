"""A data set given as a CSV of path, identity, and optionally camera, split and box."""

import csv
import io
import math
import re
import unicodedata
from pathlib import Path

from bs4 import UnicodeDammit

from ...errors import UserError, check_name
from ...files import open_file
from ..images import EXTENSIONS
from .listing import LabelledImage, some
from .names import label

SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "bounding_box_train": "train",
    "query": "query",
    "queries": "query",
    "probe": "query",
    "gallery": "gallery",
    "bounding_box_test": "gallery",
    "test": "test",
    "val": "val",
    "valid": "val",
    "validation": "val",
}
_COLUMNS = {  # headings without case, spaces or punctuation. A later group counts only where no earlier does
    "path": ("path", "imagepath imgpath filepath", "filename file image img"),
    "identity": ("identity", "pid personid identityid person", "label id name"),
    "camera": ("camera", "camid cameraid cam"),
    "split": ("split", "subset set"),
}
_BOX = {
    "left": ("x1 xmin left bbleft x",),
    "top": ("y1 ymin top bbtop y",),
    "right": ("x2 xmax right",),
    "bottom": ("y2 ymax bottom",),
    "width": ("bbwidth w", "width"),
    "height": ("bbheight h", "height"),
}
_UNKNOWN = {"", "-", "?", "n/a", "#n/a", "na", "nan", "none", "null", "unknown"}  # as a camera
Row = tuple[int, list[str]]  # line number, cells


class NotATable(UserError):
    """The file does not list images and identities at all, as opposed to listing them wrongly."""


def read_table(file: Path, notes: list[str]) -> dict[str | None, list[LabelledImage]]:
    """The rows of `file` by split, under None if it gives no splits. Paths are relative to the file."""
    columns, rows = _parse(file, notes)
    found: dict[str | None, dict[tuple, LabelledImage]] = {}
    first_seen: dict[tuple, tuple[int, LabelledImage]] = {}
    missing = []
    for line, cells in rows:
        where = f"{file}, line {line}"
        row = {name: cells[i] if i < len(cells) else "" for name, i in columns.items()}
        if empty := [name for name in row if name != "camera" and not row[name]]:
            raise UserError(f"{where}: the {empty[0]} is empty. Fill it in or delete the row.")
        path = _find(file.parent, row["path"])
        if path is None:
            missing.append(f"'{row['path']}' (line {line})")
            continue
        camera = "" if row.get("camera", "").lower() in _UNKNOWN else _label(row["camera"], where)
        sample = LabelledImage(path, _label(row["identity"], where), camera or None, _box(row, where))
        earlier_line, earlier = first_seen.setdefault((path, sample.box), (line, sample))
        if earlier != sample:
            raise UserError(
                f"{where}: {row['path']} has other labels on line {earlier_line}. Keep one of the rows."
            )
        split = _split(_label(row["split"], where), where) if "split" in row else None
        found.setdefault(split, {})[path, sample.box] = sample
    if missing:
        raise UserError(
            f"{len(missing):,} of the {len(rows):,} images in {file} do not exist: {some(missing, 3)}. "
            f"Give paths in full or relative to {file.parent}, and save the file as UTF-8."
        )
    if not found:
        raise UserError(f"{file} has no rows under its header. Add one for each image.")
    return {split: list(samples.values()) for split, samples in found.items()}


def _parse(file: Path, notes: list[str]) -> tuple[dict[str, int], list[Row]]:
    """Find the separator and the header, which may come after a title. Returns columns and data rows."""
    try:
        with open_file(file) as opened:
            text = UnicodeDammit(opened.read(), user_encodings=["utf-8", "windows-1252"]).unicode_markup
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}. Check the path.") from error
    tables = [_rows(text or "", separator) for separator in ",;\t|"]
    for rows, fault in tables:
        for start, (_, header) in enumerate(rows[:20]):
            headings = [re.sub(r"[\W_]", "", cell.lower()) for cell in header]
            if _candidates(headings, _COLUMNS["path"]) and _candidates(headings, _COLUMNS["identity"]):
                columns = _columns(file, header, headings)
                if unused := [cell for i, cell in enumerate(header) if cell and i not in columns.values()]:
                    notes.append(f"columns of {file.name} that are not used: {some(unused)}")
                body = [row for row in rows[start + 1 :] if row[1] != header]
                _check_rows(file, body, len(header), fault)
                return _filled(columns, body), body
    for rows, fault in tables:
        cells = rows[0][1] if rows else []
        if 2 <= len(cells) <= 4 and [cell.lower().endswith(EXTENSIONS) for cell in cells[:2]] == [
            True,
            False,
        ]:
            ends_in_split = len(cells) == 3 and cells[2].lower() in SPLIT_NAMES
            names = ["path", "identity", "split"] if ends_in_split else list(_COLUMNS)
            _check_rows(file, rows, len(cells), fault)
            return _filled({name: i for i, name in enumerate(names)}, rows), rows
    raise NotATable(
        f"{file} has no header with the columns 'path' and 'identity'. "
        "Save it as CSV and start it with the line: path,identity,camera,split (the last two are optional)."
    )


def _candidates(headings: list[str], groups: tuple[str, ...]) -> list[int]:
    places = ([i for i, heading in enumerate(headings) if heading in group.split()] for group in groups)
    return next(filter(None, places), [])


def _columns(file: Path, header: list[str], headings: list[str]) -> dict[str, int]:
    """Where each column is. A box needs its corner, and either the opposite corner or its size."""
    found = {
        name: places
        for name, groups in (_COLUMNS | _BOX).items()
        if (places := _candidates(headings, groups))
    }
    forms = ({"left", "top", *ends} for ends in (("right", "bottom"), ("width", "height")))
    box = next((form for form in forms if form <= found.keys()), set())
    if not box and found.keys() & {"left", "top", "right", "bottom"}:
        raise UserError(
            f"{file} has only some columns of a box. Give x1, y1, x2, y2, or left, top, width, height."
        )
    used = {name: places for name, places in found.items() if name in _COLUMNS or name in box}
    for name, places in used.items():
        if len(places) > 1:
            raise UserError(
                f"In {file}, the columns {' and '.join(repr(header[i]) for i in places)} could each be the "
                f"{name}. Call the right one '{name}', and only that."
            )
    return {name: places[0] for name, places in used.items()}


def _box(row: dict[str, str], where: str) -> tuple[float, ...] | None:
    if "left" not in row:
        return None
    cells = [row[name] for name in _BOX if name in row]
    try:
        x, y, across, down = (
            float(re.sub(r",(?![0-9]{3}$)", ".", cell)) for cell in cells
        )  # 1,234 is ambiguous
    except ValueError:
        x = y = across = down = math.nan
    box = (x, y, across, down) if "right" in row else (x, y, x + across, y + down)
    if not (box[0] < box[2] and box[1] < box[3] and 2 <= max(box) < math.inf):
        raise UserError(f"{where}: {', '.join(cells)} is not a box in pixels. Mend or delete the row.")
    return box


def _rows(text: str, separator: str) -> tuple[list[Row], int]:
    """The rows that are not blank, up to the first line whose quotes are wrong; and that line, or 0."""
    text = re.sub(rf'" +(?=[{separator}\r\n]|$)', '"', text)
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=True
    )
    rows: list[Row] = []
    line = 1
    try:
        for cells in reader:
            if any("\n" in cell.strip() and any(end in cell.lower() for end in EXTENSIONS) for cell in cells):
                return rows, line  # two stray quotes have swallowed the rows between them
            if any(cells := [cell.strip() for cell in cells]):
                rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error:
        return rows, line
    return rows, 0


def _check_rows(file: Path, rows: list[Row], width: int, fault: int) -> None:
    if fault:
        raise UserError(
            f"{file}, line {fault}: a double quote is not closed at the end of its cell. Close or delete it."
        )
    for line, cells in rows:
        if any(cells[width:]):
            raise UserError(
                f"{file}, line {line}: {len(cells)} cells where the table has {width} columns. "
                "Put a name that contains the separator in double quotes."
            )


def _filled(columns: dict[str, int], rows: list[Row]) -> dict[str, int]:
    """Drop a split column that was left wholly empty."""
    i = columns.get("split")
    if i is not None and not any(cells[i] for _, cells in rows if i < len(cells)):
        del columns["split"]
    return columns


def _find(folder: Path, text: str) -> str | None:
    """The file that a cell names, though it was written on a system with other slashes or accents."""
    slashed = text.replace("\\", "/")
    for spelling in (text, slashed, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))):
        path = folder / spelling
        if path.is_file():
            return str(path)
    return None


def _label(cell: str, where: str) -> str:
    """A name or number without the formatting that a spreadsheet or a keyboard gave it."""
    text = label(unicodedata.normalize("NFKC", cell).strip("\0\u200b\ufeff"))
    if re.fullmatch(r"[0-9][.,][0-9]+E\+[0-9]+|#N/A|#[A-Z]+[!?]", text):
        raise UserError(
            f"{where}: '{text}' is a spreadsheet's rounded number or error, which would merge names. "
            "Format the column as text and enter the name again."
        )
    if re.fullmatch(r"[0-9]{1,3}([ ,'][0-9]{3})+", text):
        return re.sub("[^0-9]", "", text)
    return re.sub(r"^(-?[0-9]+)\.0$", r"\1", text)  # pandas writes 7.0 in a column with gaps


def _split(text: str, where: str) -> str:
    if text.lower() not in SPLIT_NAMES:
        try:
            check_name("split", text, set(SPLIT_NAMES.values()))
        except UserError as error:
            raise UserError(f"{where}: {error}") from None
    return SPLIT_NAMES[text.lower()]
