"""The split that is made for a data set that comes without one."""

import hashlib
import json
from collections import defaultdict
from contextlib import suppress
from os.path import isfile
from pathlib import Path

import torch

from ...errors import UserError
from ...files import Kind, write_text
from .listing import LabelledImage, natural, plain, some, stable_draw

TEST_SHARE = 0.2  # of the identities
FEWEST = 2  # identities on each side: with one, there is nobody to tell apart
SPLIT_FILE = Kind("a split", lambda path: json.loads(path.read_bytes()).keys() == {"train", "test"})


def _by_identity(samples: list[LabelledImage]) -> dict[str, list[LabelledImage]]:
    people = defaultdict(list)
    for sample in samples:
        people[sample.identity].append(sample)
    return people


def split_identities(
    samples: list[LabelledImage], source: Path, seed: int, notes: list[str], save: bool
) -> dict[str, list[LabelledImage]]:
    """Split by identity into "train" and "test". An identity keeps the side that was saved for it."""
    people = _by_identity(samples)
    files = _split_files(source, seed)
    saved = _load(files)
    sides = {name: saved.get(plain(name)) for name in people}
    new = sorted(
        (name for name in people if not sides[name]), key=lambda name: stable_draw(seed, plain(name))
    )

    def usable() -> list[str]:
        return [name for name in people if sides[name] == "test" and len(people[name]) > 1]

    room = len(people) // 2 - list(sides.values()).count("test")
    wanted = FEWEST - len(usable())
    chosen = [name for name in new if len(people[name]) > 1][: max(wanted, 0)]
    chosen += [name for name in new if stable_draw(seed, plain(name)) < TEST_SHARE and name not in chosen]
    tested = {plain(name) for name in chosen[: max(room, 0)]}
    sides |= {name: "test" if plain(name) in tested else "train" for name in new}
    if len(usable()) < FEWEST or "train" not in sides.values():
        again = f" The saved split is {files[0]}; delete it to draw a new one." if saved else ""
        raise UserError(
            f"Cannot split {source}: it has {len(samples):,} images of {len(people):,} identities "
            f"({some(people)}). It takes {2 * FEWEST} identities, and {FEWEST} on the test side with two "
            f"images or more. Add some, or give the splits yourself as train/, query/ and gallery/.{again}"
        )

    place = None if new else next(filter(isfile, files))
    if new and save:
        place = _save(files, saved | {plain(name): str(side) for name, side in sides.items()})
    notes.append(
        f"no split given: {list(sides.values()).count('test'):,} of {len(people):,} identities are held out "
        f"for testing (split_id {seed}{f', saved in {place.name}' if place else ''})"
    )
    return {side: [s for s in samples if sides[s.identity] == side] for side in ("train", "test")}


def saved_sides(source: Path, seed: int) -> dict[str, str]:
    """The side, "train" or "test", that a training run has saved for each identity's plain name."""
    return _load(_split_files(source, seed))


def _split_files(source: Path, seed: int) -> list[Path]:
    """Beside the data, and in torch's cache for data that is read-only."""
    name = f"split-{seed}.json"
    key = hashlib.sha256(bytes(source.resolve())).hexdigest()[:16]
    beside = source / name if source.is_dir() else source.with_name(f"{source.stem}-{name}")
    return [beside, Path(torch.hub.get_dir()) / "torchreid_msga" / f"{key}-{name}"]


def _load(files: list[Path]) -> dict[str, str]:
    """The saved side of each identity. Where the files disagree, it may have been trained on."""
    sides: dict[str, str] = {}
    for file in filter(isfile, files):
        try:
            content = json.loads(file.read_bytes())
            sides = {plain(name): "test" for name in content["test"]} | sides
            sides |= {plain(name): "train" for name in content["train"]}
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(
                f"Cannot read the saved split {file}: {error!r}. Restore it, or delete it to draw a new one."
            ) from error
    return sides


def _save(files: list[Path], sides: dict[str, str]) -> Path | None:
    names = sorted(sides, key=natural)
    content = {side: [name for name in names if sides[name] == side] for side in ("train", "test")}
    for file in files:
        with suppress(UserError):
            write_text(file, SPLIT_FILE, json.dumps(content, indent=1) + "\n")
            return file
    return None
