"""The queries of a search: images, or folders that each show one person."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .extractor import Extractor
from .inputs import image_files
from .results import Query


def describe_queries(
    extractor: Extractor, paths: Sequence[Path], *, pool: bool
) -> tuple[list[Query], np.ndarray]:
    """The queries and their features. With `pool`, the images that lie in one folder are one query."""
    files: list[Path] = []
    members = defaultdict(list)
    for path in (path.expanduser() for path in paths):
        for file in image_files([path]):
            members[file.parent if path.is_dir() else file].append(len(files))
            files.append(file)
    found = extractor.describe(files)
    if not pool:
        return [Query(file, file) for file in files], found.features
    clear = np.zeros(len(files)) if found.visibility is None else found.visibility
    queries = [Query(name, files[max(rows, key=clear.__getitem__)]) for name, rows in members.items()]
    return queries, np.stack([found[np.array(rows)].pooled() for rows in members.values()])
