"""The progress bar that all long work shows."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

from . import distributed


def progress(items: Iterable | None, description: str, **options: Any) -> tqdm:
    """A tqdm bar on standard error, which appears once the work has taken two seconds."""
    return tqdm(
        items,
        description,
        leave=False,
        delay=2,
        mininterval=1,
        disable=not distributed.is_writer(),
        **options,
    )
