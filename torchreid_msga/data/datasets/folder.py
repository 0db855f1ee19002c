"""Own data sets, `folder` among them: the user's images as folders, a CSV or MOTChallenge sequences."""

import hashlib
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from ...errors import UserError
from ...files import open_file
from ..images import list_folder
from .copies import copy_groups
from .crops import cropped
from .holdout import FEWEST, saved_sides, split_identities
from .listing import JUNK, SPLITS, LabelledImage, Listing, natural, plain, some
from .queries import pick_queries
from .sequences import find_sequences, read_sequences
from .table import SPLIT_NAMES, NotATable, read_table
from .trained import Trained
from .tree import read_tree

Groups = dict[str | None, list[LabelledImage]]  # by split; None holds images that were given no split


def read_folder(root: Path, pattern: str, split_id: int, use: str, trained: Trained) -> Listing:
    """List the user's set at `root`, a folder or a CSV file, making whatever split it lacks for its `use`."""
    notes: list[str] = []
    groups, source, sources = _read(root, pattern, notes)
    if junk := sum(sample.identity == JUNK for samples in groups.values() for sample in samples):
        notes.append(f"{junk:,} images of identity {JUNK} (junk, as in Market-1501) are left out")
    samples = {
        split or "": cropped([s for s in group if s.identity != JUNK]) for split, group in groups.items()
    }

    if unsplit := samples.pop("", None):
        if use == "test":
            samples = {"test": _not_trained_on(unsplit, root, source, trained, notes)}
        elif use == "train" and not saved_sides(source, split_id):
            samples = {"train": unsplit}
        else:
            samples = split_identities(unsplit, source, split_id, notes, save=use != "look")
    if spare := samples.pop("val", None):
        if samples.keys() - {"train"}:
            notes.append(f"{len(spare):,} images of the split 'val' are not read: a test split is given")
        else:
            samples["test"] = spare
    if tested := samples.pop("test", None):
        if "query" in samples and "gallery" in samples:
            notes.append(
                f"{len(tested):,} images of the split 'test' are not read: query and gallery are given"
            )
        elif "query" in samples or "gallery" in samples:
            samples["gallery" if "query" in samples else "query"] = tested
        else:
            samples |= pick_queries(tested, split_id, notes)

    by_protocol = any(sample.visibility is not None for sample in tested or ())
    listing = Listing(samples, sources, notes, place=source.resolve(), near_copies=not by_protocol)
    listing.domain = _fingerprint(listing.samples["train"] or listing.samples["gallery"])
    _note_lookalikes(listing)
    _find_leaks(listing)
    return listing


def _not_trained_on(
    images: list[LabelledImage], root: Path, source: Path, trained: Trained, notes: list[str]
) -> list[LabelledImage]:
    """The images of everyone whom the model has not been trained on."""
    names = {image.identity for image in images}
    known = trained.among((image[:2] for image in images), source.resolve())
    for name, split_id in trained.folders:
        if sides := saved_sides(source, split_id):
            known |= {name for name in names if sides.get(plain(name)) == "train"}
        elif name == root.name:
            known |= {
                image.identity
                for image in split_identities(images, source, split_id, [], save=False)["train"]
            }
        else:
            notes.append(
                "the checkpoint does not list whom it was trained on; this set is taken for another than "
                f"its '{name}'"
            )
    if known:
        if len(names - known) < FEWEST:
            raise UserError(
                f"The model was trained on {len(known):,} of the {len(names):,} identities in {source}, "
                "which leaves too few to test on. Give a set of other people."
            )
        notes.append(
            f"{len(known):,} of {len(names):,} identities are left out, as the model was trained on them"
        )
    return [image for image in images if image.identity not in known]


def _read(root: Path, pattern: str, notes: list[str]) -> tuple[Groups, Path, dict[str, str]]:
    """The images, the file or folder that they came from, and where each split was looked for."""
    if not root.exists():
        raise UserError(
            f"{root} does not exist. Give your folder or CSV file; for the data set 'folder', as --root."
        )
    if root.is_file() and pattern:
        raise UserError(f"{root} is a table, which holds its labels. Leave the pattern {pattern} out.")
    if root.is_dir() and not pattern and (sequences := find_sequences(root)):
        return (
            {None: read_sequences(sequences, notes)},
            root,
            dict.fromkeys(SPLITS, f"among the boxes of {root}"),
        )
    tables: dict[Path, Groups] = {}
    refused = []
    if root.is_file():
        tables[root] = read_table(root, notes)
    elif not pattern:
        for file in (Path(entry.path) for entry in list_folder(root) if entry.is_file()):
            if file.suffix.lower() in (".csv", ".tsv"):
                try:
                    tables[file] = read_table(file, notes)
                except NotATable as error:
                    refused.append(str(error))
                    notes.append(f"{file.name} is not read: it has no columns 'path' and 'identity'")

    if not tables:
        try:
            groups, folders = read_tree(root, pattern, notes)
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
                f"{root} holds several tables: {some([f.name for f in tables])}. Give one of them as the set."
            )
        groups = {split: [s for rows in table.values() for s in rows] for split, table in by_name.items()}
        return groups, root, {split: f"in {root / split}.csv" for split in SPLITS}

    [(file, groups)] = tables.items()
    if file != root:
        notes.append(f"labels are read from {file.name}")
    if None in groups:
        groups = _split_by_folder(groups[None], file.parent) or groups
    return groups, file, {split: f"among the rows of {file} (split '{split}')" for split in SPLITS}


def _split_by_folder(samples: list[LabelledImage], root: Path) -> Groups | None:
    """The split that a table without a split column has, if its images lie in train/, query/, gallery/."""
    groups: Groups = defaultdict(list)
    for sample in samples:
        path = Path(sample.path)
        top = path.relative_to(root).parts[0] if path.is_relative_to(root) else ""
        groups[SPLIT_NAMES.get(top.lower())].append(sample)
    return dict(groups) if None not in groups and len(groups) > 1 else None


def _fingerprint(samples: list[LabelledImage]) -> str:
    """The labels and some of the pictures: the same after a move, and different for anybody else's set."""
    digest = hashlib.sha256(ascii([sample[1:3] for sample in samples]).encode())
    for sample in samples[:: max(1, len(samples) // 16)]:
        with suppress(OSError), open_file(sample.path) as file:  # the image check names a bad file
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
