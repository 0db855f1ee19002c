"""The rows of tools/benchmark.py. To add one, list a `Row` in the `ROWS` of any module here.

A side is a function that takes `Options`, does the untimed set-up (with any warm-up or compiling)
and returns the work to time. That work takes no arguments and returns the result to compare.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True)
class Options:
    """The command line's flags."""

    device: str
    quick: bool
    upstream: Path | None
    transreid: Path | None
    features: Path | None
    checkpoint: str = "general"


Work = Callable[[], Any]


@dataclass(frozen=True)
class Counted:
    """Work on a number of images, with any further figures that its set-up measured."""

    work: Work
    images: int
    figures: dict[str, float] = field(default_factory=dict)

    def __call__(self) -> Any:
        return self.work()

    def warmed_up(self) -> "Counted":
        self.work()
        return self


class Skip(Exception):
    """Raised by a side that cannot run here, with the reason and the remedy."""


def largest_difference(ours: Any, peer: Any) -> float:
    """The default measure of disagreement between two results."""
    return float(np.abs(np.asarray(ours) - np.asarray(peer)).max())


@dataclass(frozen=True)
class Row:
    """One piece of work, done by us and by a baseline."""

    name: str
    baseline: str
    target: str
    ours: Callable[[Options], Work]
    peer: Callable[[Options], Work]
    tolerance: float | None = 1e-4  # of `difference`; None where the sides' results are not meant to agree
    difference: Callable[[Any, Any], float] = largest_difference
    checkout: Literal["upstream", "transreid"] | None = None  # needed by the peer, and first on its sys.path


def find_rows() -> dict[str, tuple[str, Row]]:
    """Map each row's name to its module's name and itself."""
    topics = [f"{__name__}.{info.name}" for info in pkgutil.iter_modules(__path__) if info.name[0] != "_"]
    return {row.name: (topic, row) for topic in topics for row in importlib.import_module(topic).ROWS}
