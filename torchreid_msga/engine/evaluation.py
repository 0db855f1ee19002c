"""Scoring one test set, and torchreid's lines about it."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .. import distributed, metrics
from ..data.datasets import Splits
from ..data.loaders import EvalLoader
from ..data.samples import Sample
from ..errors import UserError
from ..runtime import Runtime

log = logging.getLogger(__name__)

REPORTED_RANKS = (1, 5, 10, 20)

Labels = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Evaluation:
    """One data set's features and scores.

    `distances` [Q, G] is there only after re-ranking. Otherwise the ranking is by `metric` on the features.
    `leak` says so if the model was trained on these people.
    """

    name: str
    query: Sequence[Sample]
    gallery: Sequence[Sample]
    query_features: Tensor
    gallery_features: Tensor
    metric: str
    scores: metrics.Scores
    distances: np.ndarray | None = None
    identities: dict[int, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    leak: str = ""

    def of(self, splits: Splits) -> "Evaluation":
        """With what `splits` knows of these images."""
        return replace(self, identities=splits.identities, notes=splits.notes, leak=splits.leak)

    @cached_property
    def certainty(self) -> dict[str, Any]:
        """The 95% intervals of mAP and Rank-1, and the number of identities that they rest on."""
        pids, first = np.array([sample.pid for sample in self.query]), self.scores.first
        return {
            "mAP_interval": list(metrics.interval(self.scores.ap, pids)),
            "rank1_interval": list(metrics.interval(np.where(np.isnan(first), np.nan, first == 1), pids)),
            "identities": len(set(pids[~np.isnan(first)])),
        }

    def summary(self, ranks: Sequence[int] = REPORTED_RANKS) -> dict[str, Any]:
        """This data set's entry in results.json."""
        scores = self.scores
        return {
            **({"leak": self.leak} if self.leak else {}),
            "mAP": float(scores.mAP),
            **{f"rank{rank}": float(scores.cmc[rank - 1]) for rank in sorted({*REPORTED_RANKS, *ranks})},
            "mINP": float(scores.mINP),
            **self.certainty,
            "queries": len(self.query),
            "unmatched_queries": int(scores.unmatched),
            "gallery": len(self.gallery),
        }


def labels(query: Sequence[Sample], gallery: Sequence[Sample]) -> Labels:
    """q_pids, g_pids, q_camids and g_camids, as the metrics take them."""
    q, g = (np.array([(sample.pid, sample.camid) for sample in part]) for part in (query, gallery))
    return q[:, 0], g[:, 0], q[:, 1], g[:, 1]


def moments(query: Sequence[Sample], gallery: Sequence[Sample]) -> tuple[np.ndarray, np.ndarray] | None:
    """The metrics' argument of that name."""
    q, g = (np.array([sample.moment for sample in part]) for part in (query, gallery))
    return None if np.isnan(q).all() else (q, g)


def extract_all(runtime: Runtime, loader: EvalLoader) -> Tensor:
    """Features [N, D] of all the loader's images, in order, on every rank."""
    batches = runtime.extract(loader)
    if distributed.world_size() > 1:
        batches = distributed.gather_lists([batch.cpu() for batch in batches])
    return torch.cat(batches).to(runtime.device)


def evaluate(
    runtime: Runtime,
    name: str,
    loaders: dict[str, EvalLoader],
    *,
    normalize: bool = False,
    verbose: bool = True,
    **options: Any,
) -> Evaluation:
    """Score the "query" loader against the "gallery" one, with `score`'s options.

    The lines logged are torchreid's.
    """
    level, started, features = logging.INFO if verbose else logging.DEBUG, time.time(), []
    for part in ("query", "gallery"):
        log.log(level, f"Extracting features from {part} set ...")
        features.append(extract_all(runtime, loaders[part]))
        log.log(level, "Done, obtained {}-by-{} matrix".format(*features[-1].shape))
    log.log(
        level, f"Speed: {(time.time() - started) / max(1, sum(map(len, loaders.values()))):.4f} sec/batch"
    )
    if normalize:
        log.log(level, "Normalzing features with L2 norm ...")
        features = [F.normalize(part, dim=1) for part in features]
    query, gallery = loaders["query"].dataset.samples, loaders["gallery"].dataset.samples
    return score(name, query, gallery, features[0], features[1], level=level, **options)


def score(
    name: str,
    query: Sequence[Sample],
    gallery: Sequence[Sample],
    query_features: Tensor,
    gallery_features: Tensor,
    *,
    metric: str = "euclidean",
    rerank: bool = False,
    cuhk03: bool = False,
    max_rank: int = 50,
    level: int = logging.DEBUG,
) -> Evaluation:
    log.log(level, f"Computing distance matrix with metric={metric} ...")
    features, ids, times = (query_features, gallery_features), labels(query, gallery), moments(query, gallery)
    distances = None
    if rerank:
        log.log(level, "Applying person re-ranking ...")
        distances = metrics.re_rank(*features, metric=metric)
    log.log(level, "Computing CMC and mAP ...")
    try:
        if distances is None:
            scores = metrics.score_features(*features, *ids, metric, max_rank, times)
        else:
            scores = metrics.score_distances(distances, *ids, max_rank, times)
    except UserError as error:
        raise UserError(f"Data set '{name}': {error}") from None
    if cuhk03:
        matrix = metrics.distance_matrix(*features, metric) if distances is None else distances
        cmc, mean_ap = metrics.evaluate_rank(matrix, *ids, max_rank=max_rank, use_metric_cuhk03=True)
        scores = replace(scores, cmc=np.pad(cmc, (0, max_rank - len(cmc)), mode="edge"), mAP=mean_ap)
    return Evaluation(name, query, gallery, *features, metric, scores, distances)


def log_results(evaluation: Evaluation, ranks: Sequence[int]) -> None:
    scores, certainty = evaluation.scores, evaluation.certainty
    if evaluation.leak:
        log.warning(f"LEAK: {evaluation.leak}")
    log.info(f"** Results **\nmAP: {scores.mAP:.1%}\nCMC curve")
    for rank in ranks:
        log.info(f"Rank-{rank:<3}: {scores.cmc[rank - 1]:.1%}")
    log.info(f"mINP: {scores.mINP:.1%}")
    log.info(
        "95% intervals: mAP {:.1%} to {:.1%}, Rank-1 {:.1%} to {:.1%}; ".format(
            *certainty["mAP_interval"], *certainty["rank1_interval"]
        )
        + f"from {len(evaluation.query) - scores.unmatched:,} queries of {certainty['identities']:,} "
        f"identities and {len(evaluation.gallery):,} gallery images"
    )
    if scores.unmatched:
        log.warning(
            f"Note: {scores.unmatched} of {len(evaluation.query)} queries have no match and are not scored"
        )
    for note in evaluation.notes:
        log.warning(f"Note: {note}")
