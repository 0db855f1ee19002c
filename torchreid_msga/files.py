"""Opening and writing files.

Every output goes through `check_replaceable`, and appears whole or not at all.
"""

import filecmp
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import psutil

from .errors import UserError

SIGNATURE = "Made by torchreid-msga"  # stands in every output whose format has a place for it
_SCRATCH = re.compile(r"\.(.+)\.([0-9]{1,9})(\.msga)?\.part", re.DOTALL)


class Kind(NamedTuple):
    """A kind of output: what messages call it, and how to tell that an existing one is ours."""

    name: str
    recognises: Callable[[Path], object]


def open_file(path: str | Path) -> BinaryIO:
    """Open a regular file for reading. A pipe or a device could block for ever."""
    if not stat.S_ISREG(os.stat(path).st_mode):  # noqa: PTH116 - building a Path costs time on the hot path
        raise OSError(0, "it is not a regular file", str(path))
    return open(path, "rb")  # noqa: PTH123


def starts_like(pattern: str, within: int = 4096) -> Callable[[Path], object]:
    """Recognises a file in whose first bytes this regular expression is found."""
    expression = re.compile(pattern.encode(), re.DOTALL)

    def recognises(path: Path) -> object:
        with open_file(path) as file:
            return expression.search(file.read(within))

    return recognises


def is_ours(path: Path, kind: Kind) -> bool:
    try:
        return (path.is_file() or path.is_dir()) and bool(kind.recognises(path))
    except Exception:  # whatever a parser makes of a foreign file
        return False


def check_replaceable(path: Path, kind: Kind) -> None:
    """The one rule for outputs: what exists is replaced only if it is empty, or our own of this kind."""
    if os.path.lexists(path) and not (path.is_file() and not path.stat().st_size) and not is_ours(path, kind):
        raise UserError(
            f"{path} exists, and is not {kind.name} that this program wrote. Move it, or write somewhere "
            "else."
        )


@contextmanager
def output_file(path: Path, kind: Kind) -> Iterator[Path]:
    """Yield a scratch path to write to, which takes the place of `path` only if the block succeeds."""
    check_replaceable(path, kind)
    with scratch_for(path) as scratch:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        check_replaceable(path, kind)
        scratch.replace(path)


def write_text(path: Path, kind: Kind, text: str) -> None:
    with output_file(path, kind) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace")


@contextmanager
def output_folder(path: Path, name: str) -> Iterator[Path]:
    """`output_file` for a folder that comes out the same every time, so an earlier one is known
    by its bytes.
    """

    def files(folder: Path) -> set[Path]:
        return {file.relative_to(folder) for file in folder.rglob("*") if not file.is_dir()}

    def same(folder: Path) -> bool:
        held = files(folder)
        return held == files(scratch) and all(
            filecmp.cmp(folder / f, scratch / f, shallow=False) for f in held
        )

    with scratch_for(path) as scratch:
        scratch.mkdir()
        yield scratch
        with suppress(OSError):
            path.rmdir()  # only if it is empty
        check_replaceable(path, Kind(name, same))
        if not path.exists():
            scratch.replace(path)


@contextmanager
def scratch_for(path: Path) -> Iterator[Path]:
    """A name beside `path` for a scratch file or folder. After a kill, the next use removes it."""
    scratch = path.with_name(f".{path.name}.{os.getpid()}.msga.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        remove_leftovers(path)
        try:
            yield scratch
        finally:
            _remove(scratch)
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror or error}. Free some space or choose another place."
        ) from error


def remove_leftovers(path: Path) -> None:
    """Delete the scratch files beside `path` whose writers were killed."""
    for name in os.listdir(path.parent):  # noqa: PTH208 - the folder may hold a million images
        if name.endswith(".part") and (match := _SCRATCH.fullmatch(name)):
            ours = match[3] or match[1] == path.name
            if ours and not psutil.pid_exists(int(match[2])):
                _remove(path.with_name(name))


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
