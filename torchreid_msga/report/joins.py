"""What `link` writes: the tracks, a list of what changed, and a picture of each join."""

import hashlib
import io
import json
from pathlib import Path

from PIL import Image

from ..data.images import PICTURE
from ..data.mot import relabelled
from ..errors import UserError
from ..files import SIGNATURE, Kind, check_replaceable, is_ours, output_file, starts_like, write_text
from ..progress import progress
from ..tracks import Linked
from .pictures import save_picture
from .rows import Row, Tile, draw_rows, fit

CHANGES = Kind("a list of joins", starts_like(SIGNATURE))


def joins_folder(output: Path) -> Path:
    return output.with_name(f"{output.stem}-joins")


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _is_linked(path: Path) -> bool:
    """The format has no room for a signature, so the list beside it holds its hash."""
    return json.loads((joins_folder(path) / "joins.json").read_bytes())["sha256"] == _digest(path)


TRACKS = Kind("a file of linked tracks", _is_linked)


def check_outputs(tracks: Path, output: Path) -> None:
    if output.exists() and tracks.exists() and output.samefile(tracks):
        raise UserError(f"{output} is the input. Write to another file.")
    check_replaceable(output, TRACKS)
    check_replaceable(joins_folder(output) / "joins.json", CHANGES)


def write_linked(linked: Linked, tracks: Path, output: Path) -> None:
    """`tracks` with its new ids as `output`, and the rest in `joins_folder(output)`."""
    check_outputs(tracks, output)
    folder, joins = joins_folder(output), []
    for join in progress(linked.joins, "Drawing", unit="join"):
        name, pieces = f"frame-{join.later.first:06}-id-{join.person}.png", (join.earlier, join.later)
        tiles = [
            Tile(fit(Image.open(io.BytesIO(p.picture))), f"track {p.track}\nframes\n{p.first}–{p.last}")
            for p in pieces
        ]
        save_picture(
            draw_rows([Row(f"id {join.person} · similarity {join.similarity:.2f}", tiles)]), folder / name
        )
        parts = [{"track": p.track, "first_frame": p.first, "last_frame": p.last} for p in pieces]
        joins.append(
            {"id": join.person, "pieces": parts, "similarity": round(join.similarity, 4), "picture": name}
        )
    for stale in set(folder.glob("frame-*-id-*.png")) - {folder / str(join["picture"]) for join in joins}:
        if is_ours(stale, PICTURE):
            stale.unlink()

    with output_file(output, TRACKS) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(relabelled(tracks, linked.ids.tolist()))
    splits = [{"track": track, "frame": frame} for track, frame in linked.splits]
    changes = {"producer": SIGNATURE, "sha256": _digest(output), "joins": joins, "splits": splits}
    write_text(folder / "joins.json", CHANGES, json.dumps(changes, indent=1) + "\n")
