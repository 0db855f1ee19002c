"""Where messages go. Library code logs to the logger `torchreid_msga`; commands print what it logs."""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import distributed

_PACKAGE = logging.getLogger(__package__)


class _Printer(logging.Handler):
    """Prints to whatever `sys.stdout` is at that moment, so our lines stay in order with torchreid's."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), flush=True)


@contextmanager
def printed(*, unless_handled: bool = False) -> Iterator[None]:
    """Print what the package logs. `unless_handled` leaves a program alone that has set up `logging`."""
    ours = any(isinstance(handler, _Printer) for handler in _PACKAGE.handlers)
    if ours or (unless_handled and _PACKAGE.hasHandlers()):
        yield
        return
    handler, level, propagate = _Printer(), _PACKAGE.level, _PACKAGE.propagate
    _PACKAGE.addHandler(handler)
    _PACKAGE.setLevel(logging.INFO)
    _PACKAGE.propagate = False
    try:
        yield
    finally:
        _PACKAGE.removeHandler(handler)
        _PACKAGE.setLevel(level)
        _PACKAGE.propagate = propagate


class Log(io.TextIOBase):
    """Stands in for `sys.stdout`, like torchreid's `Logger`, but never closes it. Only one rank is heard."""

    def __init__(self, path: str | Path) -> None:
        self.console, self.file = sys.stdout, None
        if distributed.is_writer():
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            self.file = Path(path).open("a", buffering=1, encoding="utf-8", errors="backslashreplace")  # noqa: SIM115

    def write(self, text: str) -> int:
        if self.file:
            self.console.write(text)
            self.file.write(text)
            if "\n" in text:
                self.console.flush()
        return len(text)

    def close(self) -> None:
        if self.file:
            self.file.close()
            self.file = None
