"""Scoring one test set, and printing torchreid's report."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .. import distributed, metrics
from ..data.loaders import EvalLoader
from ..data.samples import Sample
from .runtime import Runtime

REPORTED_RANKS = (1, 5, 10, 20)

Labels = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Evaluation:
    """One data set's features and scores.

    `distances` [Q, G] is there only after re-ranking. Otherwise the ranking is by `metric` on the features.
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

    def summary(self, ranks: Sequence[int] = REPORTED_RANKS) -> dict[str, Any]:
        """This data set's entry in results.json."""
        scores = self.scores
        return {
            "mAP": float(scores.mAP),
            **{f"rank{rank}": float(scores.cmc[rank - 1]) for rank in sorted({*REPORTED_RANKS, *ranks})},
            "mINP": float(scores.mINP),
            "queries": len(self.query),
            "unmatched_queries": int(scores.unmatched),
        }


def labels(query: Sequence[Sample], gallery: Sequence[Sample]) -> Labels:
    """q_pids, g_pids, q_camids and g_camids, as the metrics take them."""
    q, g = (np.array([(sample.pid, sample.camid) for sample in part]) for part in (query, gallery))
    return q[:, 0], g[:, 0], q[:, 1], g[:, 1]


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
    metric: str = "euclidean",
    normalize: bool = False,
    rerank: bool = False,
    cuhk03: bool = False,
    max_rank: int = 50,
    verbose: bool = True,
) -> Evaluation:
    """Score the "query" loader against the "gallery" one. The lines printed are torchreid's."""
    say = print if verbose else lambda _: None
    started, features = time.time(), []
    for part in ("query", "gallery"):
        say(f"Extracting features from {part} set ...")
        features.append(extract_all(runtime, loaders[part]))
        say("Done, obtained {}-by-{} matrix".format(*features[-1].shape))
    say(f"Speed: {(time.time() - started) / max(1, sum(map(len, loaders.values()))):.4f} sec/batch")
    if normalize:
        say("Normalzing features with L2 norm ...")
        features = [F.normalize(part, dim=1) for part in features]

    say(f"Computing distance matrix with metric={metric} ...")
    query, gallery = loaders["query"].dataset.samples, loaders["gallery"].dataset.samples
    ids = labels(query, gallery)
    distances = None
    if rerank:
        say("Applying person re-ranking ...")
        distances = metrics.re_rank(features[0], features[1], metric=metric)
    say("Computing CMC and mAP ...")
    if distances is None:
        scores = metrics.score_features(features[0], features[1], *ids, metric=metric, max_rank=max_rank)
    else:
        scores = metrics.score_distances(distances, *ids, max_rank=max_rank)
    if cuhk03:
        matrix = metrics.distance_matrix(features[0], features[1], metric) if distances is None else distances
        cmc, mean_ap = metrics.evaluate_rank(matrix, *ids, max_rank=max_rank, use_metric_cuhk03=True)
        scores = replace(scores, cmc=np.pad(cmc, (0, max_rank - len(cmc)), mode="edge"), mAP=mean_ap)
    return Evaluation(name, query, gallery, features[0], features[1], metric, scores, distances)


def print_results(evaluation: Evaluation, ranks: Sequence[int]) -> None:
    scores = evaluation.scores
    print("** Results **")
    print(f"mAP: {scores.mAP:.1%}")
    print("CMC curve")
    for rank in ranks:
        print(f"Rank-{rank:<3}: {scores.cmc[rank - 1]:.1%}")
    print(f"mINP: {scores.mINP:.1%}")
    if scores.unmatched:
        print(f"Note: {scores.unmatched} of {len(evaluation.query)} queries have no match and are not scored")
    for note in evaluation.notes:
        print(f"Note: {note}")
