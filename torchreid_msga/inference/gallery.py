"""Searching an index."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from ..errors import UserError
from ..metrics import nearest, re_rank
from ..metrics.inputs import check_count
from ..progress import progress
from .extractor import Extractor
from .inputs import Images
from .store import open_store

SHORTLIST = 300  # how many of the nearest images re-ranking reorders
_QUERIES = 1024  # searched between two steps of the progress bar


class Hit(NamedTuple):
    """A gallery image, and the cosine of its feature with the query's."""

    path: Path
    similarity: float


class Gallery:
    """An index, held in memory for exact search, with the model that built it.

    That model is loaded from where it was at indexing, or from `checkpoint`. Any other is refused.
    """

    def __init__(
        self,
        index: str | Path,
        checkpoint: str | Path | None = None,
        device: str | torch.device | None = None,
        model_name: str | None = None,
    ) -> None:
        with open_store(index) as store:
            self.names, self.features = store.load()
        if store.about is None or not self.names:
            raise UserError(f"{index} holds no images. Build it with `torchreid-msga index`.")
        self.index, self.about = store.path, store.about
        self._checkpoint, self._device, self._model_name = checkpoint, device, model_name

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def extractor(self) -> Extractor:
        if self._checkpoint is None and not self.about.checkpoint.is_file():
            raise UserError(
                f"{self.index} was built with {self.about.checkpoint}, which is no longer there. "
                "Give its new place with --checkpoint."
            )
        checkpoint = self._checkpoint or self.about.checkpoint
        extractor = Extractor(checkpoint, self._device, self._model_name or self.about.model_name)
        self.about.check_model(extractor.fingerprint, extractor.checkpoint, self.index)
        return extractor

    def search(self, images: Images, top: int = 10, *, rerank: bool = False) -> list[list[Hit]]:
        """The `top` matches, best first, of each of the images, which are as `Extractor` takes them."""
        check_count(top, "top")
        return self.search_features(self.extractor(images), top, rerank=rerank)

    def search_features(
        self, features: np.ndarray, top: int = 10, *, rerank: bool = False
    ) -> list[list[Hit]]:
        """`search` for features [Q, D] from `self.extractor`. No query's result depends on the others."""
        check_count(top, "top")
        results = []
        with progress(None, "Searching", total=len(features), unit="query") as bar:
            for start in range(0, len(features), _QUERIES):
                queries = features[start : start + _QUERIES]
                found = nearest(queries, self.features, max(top, SHORTLIST) if rerank else top, "dot")
                for query, distances, rows in zip(queries, *found):
                    if rerank:
                        order = re_rank(query[None], self.features[rows])[0].argsort(kind="stable")[:top]
                        distances, rows = distances[order], rows[order]
                    pairs = zip(rows.tolist(), (1 - distances).clip(-1, 1).tolist())
                    results.append(
                        [Hit(self.about.folder / self.names[row], cosine) for row, cosine in pairs]
                    )
                    bar.update()
        return results
