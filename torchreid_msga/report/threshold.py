"""The ROC, the rates on it that there are enough pairs to quote, and a matching threshold."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from .. import metrics
from ..data.preprocessing import Preprocessing
from ..data.samples import UNKNOWN_CAMERA, Sample
from ..engine.evaluation import Evaluation, labels, moments
from ..runtime import Runtime
from .sampling import SEED, embed, scored_queries, some_of

FPRS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)
SUGGESTED_FPR = 1e-3
LEAST_ERRORS = 30  # a rate is quoted only if it stands for this many false matches
DECIMALS = 4


class Point(NamedTuple):
    """Accepting pairs from `threshold` up passes at most `fpr` of the wrong ones and `tpr` of the right."""

    fpr: float
    tpr: float
    threshold: float


@dataclass(frozen=True)
class Verification:
    """The ROC of `queries` x `gallery` images, of which `negatives` pairs show different people."""

    roc: metrics.Roc
    queries: int
    gallery: int
    negatives: int

    @property
    def points(self) -> list[Point]:
        """One for each of the `FPRS` that can be measured. Thresholds are rounded up, so each rate holds."""
        points = []
        for fpr in FPRS:
            if fpr * self.negatives >= LEAST_ERRORS:
                threshold = math.ceil(self.roc.at_fpr(fpr)[1] * 10**DECIMALS) / 10**DECIMALS
                tpr = self.roc.tpr[self.roc.thresholds >= threshold].max(initial=0)
                points.append(Point(fpr, float(tpr), threshold))
        return points

    @property
    def suggested(self) -> Point | None:
        """The point at `SUGGESTED_FPR`, or else the strictest that is measured and accepts a right pair."""
        usable = [point for point in self.points if point.fpr >= SUGGESTED_FPR and point.tpr > 0]
        return usable[-1] if usable else None


def verify(query: Sequence[Sample], gallery: Sequence[Sample], *features: Tensor) -> Verification | None:
    """From the query's and the gallery's features. None if all the images show one person."""
    own = Counter(sample.pid for sample in gallery)
    negatives = sum(len(gallery) - own[sample.pid] for sample in query)
    if not negatives:
        return None
    curve = metrics.roc(features[0], features[1], *labels(query, gallery), moments(query, gallery))
    return Verification(curve, len(query), len(gallery), negatives)


def used_cameras(evaluation: Evaluation, runtime: Runtime) -> bool:
    """Whether the features were made knowing a camera, and so differ from an `Extractor`'s."""
    samples = (*evaluation.query, *evaluation.gallery)
    return runtime.model.uses_cameras and any(s.camera != UNKNOWN_CAMERA for s in samples)


def verify_without_cameras(
    evaluation: Evaluation, runtime: Runtime, preprocessing: Preprocessing, most: int
) -> Verification | None:
    """With the unknown camera: up to `most` queries, a match for each, and 3 x `most` gallery images."""
    query = [evaluation.query[index] for index in scored_queries(evaluation, most)]
    pids = labels(query, evaluation.gallery)[1]
    rng = np.random.default_rng(SEED)
    matches = (
        int(
            rng.choice(
                [i for i in np.flatnonzero(pids == q.pid).tolist() if q.matches(evaluation.gallery[i])]
            )
        )
        for q in query
    )
    gallery = [evaluation.gallery[i] for i in sorted({*matches, *some_of(np.arange(len(pids)), 3 * most)})]
    unknown = [sample._replace(camera=UNKNOWN_CAMERA) for sample in query + gallery]
    return verify(query, gallery, *embed(runtime, preprocessing, unknown).split([len(query), len(gallery)]))
