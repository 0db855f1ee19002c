"""The data set `folder`: the user's own images, as folders or as a CSV."""

import hashlib
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from ...errors import UserError
from ..images import list_folder
from .holdout import hold_out, pick_queries
from .listing import JUNK, SPLITS, Listing, Sample, natural, plain, some
from .splits import copy_groups
from .table import SPLIT_NAMES, NotATable, read_table
from .tree import read_tree

Groups = dict[str | None, list[Sample]]  # by split; None holds images that were given no split


def read_folder(root: Path, split_id: int = 0) -> Listing:
    """List the user's set at `root`, a folder or a CSV file, making whatever split it lacks."""
    notes: list[str] = []
    groups, source, sources = _read(root, notes)
    if junk := sum(sample.identity == JUNK for samples in groups.values() for sample in samples):
        notes.append(f"{junk:,} images of identity {JUNK} (junk, as in Market-1501) are left out")
    samples = {split or "": [s for s in group if s.identity != JUNK] for split, group in groups.items()}

    if unsplit := samples.pop("", None):
        samples = hold_out(unsplit, source, split_id, notes)
    if tested := samples.pop("test", None):
        if "query" in samples and "gallery" in samples:
            notes.append(
                f"{len(tested):,} images of the split 'test' are not read: query and gallery are given"
            )
        elif "query" in samples or "gallery" in samples:
            samples["gallery" if "query" in samples else "query"] = tested
        else:
            samples |= pick_queries(tested, split_id)

    listing = Listing(samples, sources, notes)
    listing.domain = _fingerprint(listing.samples["train"] or listing.samples["gallery"])
    _note_lookalikes(listing)
    _find_leaks(listing)
    return listing


def _read(root: Path, notes: list[str]) -> tuple[Groups, Path, dict[str, str]]:
    """The images, the file or folder that they came from, and where each split was looked for."""
    if not root.exists():
        raise UserError(
            f"{root} does not exist. For the data set 'folder', --root is your folder or CSV file."
        )
    tables: dict[Path, Groups] = {}
    refused = []
    if root.is_file():
        tables[root] = read_table(root, notes)
    else:
        for file in (Path(entry.path) for entry in list_folder(root) if entry.is_file()):
            if file.suffix.lower() in (".csv", ".tsv"):
                try:
                    tables[file] = read_table(file, notes)
                except NotATable as error:
                    refused.append(str(error))
                    notes.append(f"{file.name} is not read: it has no columns 'path' and 'identity'")

    if not tables:
        try:
            groups, folders = read_tree(root, notes)
        except UserError as error:
            raise UserError("\n".join([str(error), *refused])) from None
        where = {split: folders.get(split, root / split) for split in SPLITS}
        return (
            groups,
            root,
            {split: f"in {path if folders else f'{path} or {root}'}" for split, path in where.items()},
        )

    if len(tables) > 1:
        by_name = {SPLIT_NAMES.get(file.stem.lower()): table for file, table in tables.items()}
        if None in by_name or len(by_name) < len(tables):
            raise UserError(
                f"{root} holds several tables: {some([f.name for f in tables])}. Pass one as --root."
            )
        groups = {split: [s for rows in table.values() for s in rows] for split, table in by_name.items()}
        return groups, root, {split: f"in {root / split}.csv" for split in SPLITS}

    [(file, groups)] = tables.items()
    if file != root:
        notes.append(f"labels are read from {file.name}")
    if None in groups:
        groups = _split_by_folder(groups[None], file.parent) or groups
    return groups, file, {split: f"among the rows of {file} (split '{split}')" for split in SPLITS}


def _split_by_folder(samples: list[Sample], root: Path) -> Groups | None:
    """The split that a table without a split column has, if its images lie in train/, query/, gallery/."""
    groups: Groups = defaultdict(list)
    for sample in samples:
        path = Path(sample.path)
        top = path.relative_to(root).parts[0] if path.is_relative_to(root) else ""
        groups[SPLIT_NAMES.get(top.lower())].append(sample)
    return dict(groups) if None not in groups and len(groups) > 1 else None


def _fingerprint(samples: list[Sample]) -> str:
    """The labels and some of the pictures: the same after a move, and different for anybody else's set."""
    digest = hashlib.sha256(ascii([sample[1:] for sample in samples]).encode())
    for sample in samples[:: max(1, len(samples) // 16)]:
        with suppress(OSError), Path(sample.path).open("rb") as file:  # the image check names a bad file
            digest.update(file.read(1 << 16))
    return f"folder-{digest.hexdigest()[:16]}"


def _note_lookalikes(listing: Listing) -> None:
    cameras = {s.camera for samples in listing.samples.values() for s in samples if s.camera}
    for kind, names in (("identities", listing.identities(*SPLITS)), ("cameras", cameras)):
        spellings = defaultdict(list)
        for name in sorted(names):
            spellings[plain(name)].append(name)
        if alike := [" / ".join(group) for group in spellings.values() if len(group) > 1]:
            listing.notes.append(f"taken as different {kind}, though spelt almost alike: {some(alike)}")


def _find_leaks(listing: Listing) -> None:
    """Find the people on both sides. Sides that each count from 0 or 1 share numbers, perhaps not people."""
    train, query, gallery = listing.samples.values()
    trained, tested = listing.identities("train"), listing.identities("query", "gallery")
    shared = trained & tested

    def counts_up(names: set[str]) -> bool:
        numbers = sorted(int(name) for name in names if name.isdecimal())
        return len(numbers) == len(names) and numbers[0] <= 1 and numbers[-1] - numbers[0] < len(names)

    if shared and counts_up(trained) and counts_up(tested):
        copies = copy_groups(train, query + gallery)
        if not copies:
            listing.notes.append(
                f"possible leak: training and test both use the identity numbers "
                f"{some(sorted(shared, key=natural))}. Each side counts from the start, so they are taken "
                "for different people; if they are the same people, scores are too high"
            )
            return
    listing.shared = sorted(shared, key=natural)
