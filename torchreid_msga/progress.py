"""The progress bar that all long work shows."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

from . import distributed


def progress(items: Iterable | None, description: str, **options: Any) -> tqdm:
    """A tqdm bar on a terminal's standard error, which appears once the work has taken two seconds."""
    if not (distributed.is_writer() and sys.stderr and sys.stderr.isatty()):
        options["disable"] = True  # otherwise left out, so that TQDM_DISABLE decides
    return tqdm(items, description, leave=False, delay=2, mininterval=1, **options)
