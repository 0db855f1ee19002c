"""Searching an index."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from ..checkpoint.bundled import file_of
from ..errors import UserError
from ..metrics import nearest, re_rank
from ..metrics.inputs import check_count
from ..metrics.strangers import Strangers
from ..progress import progress
from ..runtime import pick_device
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

    An index carries that model. One that does not loads it from where it was, or from `checkpoint`.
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
        self._checkpoint, self.device, self._model_name = checkpoint, pick_device(device), model_name

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def extractor(self) -> Extractor:
        weights = None
        if self._checkpoint is None:
            with open_store(self.index) as store:
                weights = store.weights()
            if not (weights or file_of(self.about.checkpoint).is_file()):
                raise UserError(
                    f"{self.index} was built with {self.about.checkpoint}, which is no longer there. "
                    "Give its new place with --checkpoint."
                )
        checkpoint, name = (
            self._checkpoint or self.about.checkpoint,
            self._model_name or self.about.model_name,
        )
        extractor = Extractor(checkpoint, self.device, name, weights=weights)
        self.about.check_model(extractor.fingerprint, extractor.checkpoint, self.index)
        return extractor

    @cached_property
    def part_visibility(self) -> np.ndarray | None:
        """[N, parts], in the order of `names`; NaN where it is not known, and None if that is everywhere."""
        with open_store(self.index) as store:
            known = store.load_visibility()
        if not known:
            return None
        unknown = np.full_like(next(iter(known.values())), np.nan)
        return np.array([known.get(name, unknown) for name in self.names])

    @property
    def visibility(self) -> np.ndarray | None:
        """[N]: the share of each person that is in sight."""
        return None if self.part_visibility is None else self.part_visibility.mean(axis=1)

    @cached_property
    def _searched(self) -> torch.Tensor:
        """The features on the device. Too many for a GPU stay here, and visit it a tile at a time."""
        fits = (
            self.device.type != "cuda" or 2 * self.features.nbytes < torch.cuda.mem_get_info(self.device)[0]
        )
        return torch.from_numpy(self.features).to(self.device if fits else "cpu")

    @cached_property
    def _strangers(self) -> Strangers:
        return Strangers(self.features)

    def _thresholds(self, queries: np.ndarray, threshold: float | str | None) -> np.ndarray:
        if threshold == "auto":
            return self._strangers.thresholds(queries)
        if isinstance(threshold, str) or not -1 <= (threshold or 0) <= 1:
            raise UserError(f"The threshold is a cosine similarity from -1 to 1, or auto; not {threshold}.")
        return np.full(len(queries), -1 if threshold is None else threshold)

    def search(
        self, images: Images, top: int = 10, *, rerank: bool = False, threshold: float | str | None = None
    ) -> list[list[Hit]]:
        """The `top` matches, best first, of each of the images, which are as `Extractor` takes them.

        Matches below a `threshold` on the similarity are left out. "auto" calibrates it on the gallery.
        """
        check_count(top, "top")
        return self.search_features(self.extractor(images), top, rerank=rerank, threshold=threshold)

    def search_features(
        self,
        features: np.ndarray,
        top: int = 10,
        *,
        rerank: bool = False,
        threshold: float | str | None = None,
    ) -> list[list[Hit]]:
        """`search` for features [Q, D] from `self.extractor`. No query's result depends on the others."""
        check_count(top, "top")
        limits = self._thresholds(features, threshold)
        results = []
        with progress(None, "Searching", total=len(features), unit="query") as bar:
            for start in range(0, len(features), _QUERIES):
                queries = features[start : start + _QUERIES]
                found = nearest(
                    torch.tensor(queries).to(self.device),
                    self._searched,
                    max(top, SHORTLIST) if rerank else top,
                    "dot",
                )
                for query, limit, distances, rows in zip(queries, limits[start:], *found):
                    if rerank:
                        order = re_rank(query[None], self.features[rows])[0].argsort(kind="stable")
                        distances, rows = distances[order], rows[order]
                    pairs = zip(rows.tolist(), (1 - distances).clip(-1, 1).tolist())
                    results.append(
                        [
                            Hit(self.about.folder / self.names[row], cosine)
                            for row, cosine in pairs
                            if cosine >= limit
                        ][:top]
                    )
                    bar.update()
        return results
