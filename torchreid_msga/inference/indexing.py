"""Keeping an index in step with a folder of images."""

import hashlib
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import numpy as np

from ..checkpoint.bundled import file_of, reference
from ..data.images import is_photo
from ..errors import UserError
from ..files import open_file
from ..progress import progress
from .description import Description
from .extractor import Extractor
from .inputs import pictures_in
from .store import About, Block, Store, open_store

log = logging.getLogger(__name__)

SAVE_SECONDS = 1.0  # the most work, beyond one batch, that a kill can cost


@dataclass
class Update:
    """What a run did. A changed file counts as `added`; unreadable ones are left out of the index.

    Entries behind the `broken_links`, whose disk may be away, are kept and count as `out_of_reach`.
    """

    added: int = 0
    unchanged: int = 0
    removed: int = 0
    unreadable: list[UserError] = field(default_factory=list)
    out_of_reach: int = 0
    broken_links: list[Path] = field(default_factory=list)


def update_index(extractor: Extractor, folder: str | Path, index: str | Path) -> Update:
    """Create `index` or bring it up to date: embed new and changed images, and drop deleted ones.

    An index keeps its model. If the checkpoint that it was built from has changed, it uses its own copy.
    """
    folder, update = Path(folder).expanduser().resolve(), Update()
    depth = len(folder.parts)
    files = {"/".join(path.parts[depth:]): path for path in pictures_in(folder, update.broken_links)}
    with open_store(index, create=True) as store:
        if about := store.about:
            if (
                extractor.fingerprint != about.fingerprint
                and extractor.checkpoint == about.checkpoint
                and store.has_weights()
            ):
                log.warning(
                    f"{about.checkpoint} has changed. {index} keeps the model that it was built with; for "
                    "the new one, build another index."
                )
                extractor = Extractor(
                    about.checkpoint,
                    extractor.device,
                    about.model_name,
                    extractor.batch_size,
                    weights=store.weights(),
                )
            about.check_model(extractor.fingerprint, extractor.checkpoint, store.path)
            _check_folder(store, about.folder, folder, files)
        about = About(
            extractor.fingerprint, extractor.dim, extractor.model_name, extractor.checkpoint, folder
        )
        store.describe(about, b"" if store.has_weights() else extractor.network.to_bytes())
        _drop_stale(store, files, {"/".join(link.parts[depth:]) for link in update.broken_links}, update)
        _add(store, {name: path for name, path in files.items() if is_photo(path)}, extractor, update)
    return update


def extractor_for(
    index: Path, checkpoint: str | Path, device: str | None, name: str | None, batch_size: int | None
) -> Extractor:
    """The model in `checkpoint`, or the index's own copy if it was built from that file, which is gone."""
    checkpoint = reference(checkpoint)
    if not file_of(checkpoint).exists() and index.expanduser().is_file():
        with open_store(index) as store:
            if store.about and store.about.checkpoint == checkpoint:
                return Extractor(
                    checkpoint, device, store.about.model_name, batch_size, weights=store.weights()
                )
    return Extractor(checkpoint, device, name, batch_size)


def _check_folder(store: Store, old: Path, new: Path, files: dict[str, Path]) -> None:
    """Another folder would empty the index, so it is taken only for the old one after a move."""
    if old.resolve() == new:
        return
    known = [name in files for _, names, _ in store.listing() for name in names]
    if known and (old.exists() or 2 * sum(known) < len(known)):
        raise UserError(f"{store.path} is the index of {old}. Give that folder, or another index for {new}.")


def _stamp(path: Path, known: list[int] | None = None) -> list[int]:
    """Size, mtime, ctime and a hash of the content, which is read only if the first three are not `known`."""
    try:
        status = path.stat()
        seen = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        if known and known[:3] == seen:
            return known
        digest = hashlib.sha256()
        with open_file(path) as file:
            while chunk := file.read(1 << 20):
                digest.update(chunk)
    except OSError:  # matches no stored file, and reading it as an image will name the cause
        return [-1, 0, 0, 0]
    return [*seen, int.from_bytes(digest.digest()[:8], "little", signed=True)]


def _drop_stale(store: Store, files: dict[str, Path], away: set[str], update: Update) -> None:
    """Take deleted and changed images out of the store, and unchanged ones out of `files`."""
    for key, names, old in progress(store.listing(), "Checking", unit="block"):
        new, keep = old.copy(), np.zeros(len(names), bool)
        for row, (name, known) in enumerate(zip(names, old.tolist())):
            if name not in files:
                keep[row] = any(str(place) in away for place in (name, *PurePosixPath(name).parents))
                update.out_of_reach += int(keep[row])
                update.removed += int(not keep[row])
            elif (stamp := _stamp(files[name], known))[0] < 0:  # it may be readable again tomorrow
                keep[row] = True
                update.out_of_reach += 1
                update.unreadable.append(UserError(f"Cannot open {files.pop(name)}, whose entry is kept."))
            elif stamp[3] == known[3]:
                new[row] = stamp
                keep[row] = True
                update.unchanged += 1
                del files[name]
        if not (keep.all() and np.array_equal(old, new)):
            store.revise(key, names, new, keep)


def _add(store: Store, files: dict[str, Path], extractor: Extractor, update: Update) -> None:
    """Embed `files`, saving as it goes and whatever stops it."""
    names, stamps = list(files), np.empty((len(files), 4), np.int64)
    unsaved: list[tuple[list[int], Description]] = []

    def stamped() -> Iterator[Path]:
        """A file is stamped before it is embedded, so a change in between is seen next time."""
        for row, path in enumerate(files.values()):
            stamps[row] = _stamp(path)
            yield path

    def save() -> None:
        batches, unsaved[:] = unsaved[:], []
        if rows := [row for some, _ in batches for row in some]:
            found = Description.join([batch[1] for batch in batches])
            store.append(
                Block([names[row] for row in rows], stamps[rows], found.features, found.part_visibility)
            )
            update.added += len(rows)

    saved = time.monotonic()
    try:
        for batch in extractor.descriptions(stamped(), total=len(files), unreadable=update.unreadable):
            unsaved.append(batch)
            if time.monotonic() - saved >= SAVE_SECONDS:
                save()
                saved = time.monotonic()
    finally:
        save()
