"""Copying what a run prints into its log file."""

import io
import sys
from pathlib import Path

from . import distributed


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
