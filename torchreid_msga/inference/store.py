"""The index file: an SQLite database of images in blocks, so that a million load in a thousand reads.

docs/inference.md describes the format.
"""

import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import UserError
from ..files import Kind, check_replaceable, starts_like

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"MSGA", "big")
BLOCK_ROWS = 1024  # the last block grows until it has this many images

_SCHEMA = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
    "CREATE TABLE about (fingerprint TEXT, dim INTEGER, model_name TEXT, checkpoint BLOB, folder BLOB)",
    "CREATE TABLE blocks (id INTEGER PRIMARY KEY, names BLOB, stamps BLOB, features BLOB)",
)
_OPTIONAL = (  # an index without these gains them at its next update
    "CREATE TABLE IF NOT EXISTS weights (id INTEGER PRIMARY KEY, piece BLOB)",
    "CREATE TABLE IF NOT EXISTS visibility (id INTEGER PRIMARY KEY, features_crc INTEGER, shares BLOB)",
)
_PIECE = 1 << 26  # bytes; SQLite limits the size of one value
_DATABASE = Kind("a gallery index", starts_like("^SQLite format 3"))  # `Store` looks closer


class About(NamedTuple):
    """The model that made an index's features, where its checkpoint was, and the images' folder."""

    fingerprint: str
    dim: int
    model_name: str | None
    checkpoint: Path
    folder: Path

    def check_model(self, fingerprint: str, checkpoint: Path, index: Path) -> None:
        """Features of two models cannot be compared, so any other is refused."""
        if fingerprint != self.fingerprint:
            raise UserError(
                f"{index} was built with another model than the one now in {checkpoint}. Give the "
                f"checkpoint that was then at {self.checkpoint}, or build a new index."
            )


class Block(NamedTuple):
    """Paths below the folder; size, mtime, ctime and content hash [N, 4] (int64); features [N, D];
    and the parts' visibility [N, parts], which is NaN where it is not known."""

    names: list[str]
    stamps: np.ndarray
    features: np.ndarray
    visibility: np.ndarray | None = None


class Store:
    """An open index. `about` is None until a new one has been described."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path, self._sql = path, connection.execute
        self._sql("PRAGMA page_size = 32768")  # of a new file
        self._sql("PRAGMA secure_delete = ON")  # a removed person's features do not linger in free pages
        self._seen = self._one("PRAGMA data_version")
        self.about: About | None = None
        if not self._one("SELECT count(*) FROM sqlite_master"):
            return
        if self._one("PRAGMA application_id") != APPLICATION_ID:
            raise UserError(f"{path} is a database, but not a gallery index. Give another file.")
        if (version := self._one("PRAGMA user_version")) != FORMAT_VERSION:
            raise UserError(
                f"{path} has format version {version}, from a later release. Upgrade torchreid-msga."
            )
        fingerprint, dim, name, checkpoint, folder = self._sql("SELECT * FROM about").fetchone()
        self.about = About(fingerprint, dim, name, Path(os.fsdecode(checkpoint)), Path(os.fsdecode(folder)))

    def _one(self, query: str) -> int:
        return self._sql(query).fetchone()[0]

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """One transaction. A second writer would add the same images twice, so the overtaken one stops."""
        with self._sql("BEGIN IMMEDIATE").connection:
            if self._one("PRAGMA data_version") != self._seen:
                raise UserError(f"Another process is updating {self.path}. Run this again when it has ended.")
            yield

    def _has(self, table: str) -> bool:
        return bool(self._sql("SELECT 1 FROM sqlite_master WHERE name = ?", (table,)).fetchone())

    def has_weights(self) -> bool:
        return self._has("weights") and bool(self._one("SELECT count(*) FROM weights"))

    def weights(self) -> bytes | None:
        """The model that made the features, as a checkpoint's bytes."""
        return (
            b"".join(row[0] for row in self._sql("SELECT piece FROM weights ORDER BY id"))
            if self.has_weights()
            else None
        )

    def describe(self, about: About, weights: bytes = b"") -> None:
        with self._writing():
            for statement in (*(("DELETE FROM about",) if self.about else _SCHEMA), *_OPTIONAL):
                self._sql(statement)
            for start in range(0, len(weights), _PIECE):
                self._sql("INSERT INTO weights VALUES (NULL, ?)", (weights[start : start + _PIECE],))
            self._sql("INSERT INTO about VALUES (?, ?, ?, ?, ?)", (*about[:3], *map(os.fsencode, about[3:])))
        self.about = about

    def listing(self, *, last_only: bool = False) -> list[tuple[int, list[str], np.ndarray]]:
        """Each block's id, names and stamps."""
        rows = self._sql("SELECT id, names, stamps FROM blocks ORDER BY id" + " DESC LIMIT 1" * last_only)
        return [
            (key, os.fsdecode(names).split("\0"), np.frombuffer(stamps, "<i8").reshape(-1, 4))
            for key, names, stamps in rows
        ]

    def features(self, key: int, count: int) -> np.ndarray:
        """The features [count, D] of one block."""
        (blob,) = self._sql("SELECT features FROM blocks WHERE id = ?", (key,)).fetchone()
        if self.about is None or len(blob) != 4 * count * self.about.dim:
            raise sqlite3.DatabaseError("a block has the wrong length")
        return np.frombuffer(blob, "<f4").reshape(count, -1)

    def visibility(self, key: int, features: np.ndarray) -> np.ndarray | None:
        """That of one block, if it was stored with these very features."""
        query = "SELECT shares FROM visibility WHERE id = ? AND features_crc = ?"
        row = self._has("visibility") and self._sql(query, (key, zlib.crc32(features.data))).fetchone()
        return np.frombuffer(row[0], "<f4").reshape(len(features), -1) if row else None

    def load_visibility(self) -> dict[str, np.ndarray]:
        """The parts' visibility by name, where it is known."""
        known: dict[str, np.ndarray] = {}
        with self._sql("BEGIN").connection:
            for key, names, _ in self.listing():
                if (shares := self.visibility(key, self.features(key, len(names)))) is not None:
                    known |= zip(names, shares)
        return known

    def load(self) -> tuple[list[str], np.ndarray]:
        """All names and features [N, D], as they stood at one moment."""
        if self.about is None:
            return [], np.empty((0, 0), np.float32)
        with self._sql("BEGIN").connection:
            listing = self.listing()
            names = [name for _, some, _ in listing for name in some]
            features, start = np.empty((len(names), self.about.dim), np.float32), 0
            for key, some, _ in listing:
                features[start : start + len(some)] = self.features(key, len(some))
                start += len(some)
        return names, features

    def revise(self, key: int, names: list[str], stamps: np.ndarray, keep: np.ndarray) -> None:
        """Give a block these stamps, and drop its images where `keep` [N] is false."""
        with self._writing():
            kept = [name for name, wanted in zip(names, keep) if wanted]
            shares = self.visibility(key, features := self.features(key, len(names)))
            self._put(
                key, Block(kept, stamps[keep], features[keep], None if shares is None else shares[keep])
            )

    def append(self, block: Block) -> None:
        with self._writing():
            for key, names, stamps in self.listing(last_only=True):
                if len(names) < BLOCK_ROWS:
                    features, shares = self.features(key, len(names)), block.visibility
                    if shares is not None:
                        earlier = self.visibility(key, features)
                        shares = np.vstack(
                            [
                                np.full((len(names), shares.shape[1]), np.nan)
                                if earlier is None
                                else earlier,
                                shares,
                            ]
                        )
                    stamps, features = (
                        np.vstack([stamps, block.stamps]),
                        np.vstack([features, block.features]),
                    )
                    self._put(key, Block(names + block.names, stamps, features, shares))
                    return
            self._put(None, block)

    def _put(self, key: int | None, block: Block) -> None:
        for table in ("blocks", "visibility"):
            self._sql(f"DELETE FROM {table} WHERE id = ?", (key,))
        if block.names:
            blobs = block.stamps.astype("<i8").tobytes(), block.features.astype("<f4").tobytes()
            names = os.fsencode("\0".join(block.names))
            key = self._sql("INSERT INTO blocks VALUES (?, ?, ?, ?)", (key, names, *blobs)).lastrowid
            if block.visibility is not None:
                row = key, zlib.crc32(blobs[1]), block.visibility.astype("<f4").tobytes()
                self._sql("INSERT OR REPLACE INTO visibility VALUES (?, ?, ?)", row)


@contextmanager
def open_store(path: str | Path, *, create: bool = False) -> Iterator[Store]:
    """Open an index. SQLite's errors, in the block as well, become messages."""
    path = Path(path).expanduser()
    if not (create or path.is_file()):
        raise UserError(f"No index at {path}. Check the path, or build it with `torchreid-msga index`.")
    if create:
        check_replaceable(path, _DATABASE)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path.absolute(), timeout=60, isolation_level=None)) as connection:
            yield Store(path, connection)
    except (sqlite3.OperationalError, OSError) as error:
        raise UserError(
            f"Cannot use the index {path}: {error}. Check its path, permissions and disk."
        ) from error
    except sqlite3.DatabaseError as error:
        raise UserError(f"{path} is damaged or not a gallery index ({error}). Give another file.") from error
