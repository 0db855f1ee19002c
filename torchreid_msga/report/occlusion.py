"""mAP against the hidden share of the query."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from .. import metrics
from ..data.preprocessing import Preprocessing
from ..data.samples import ImageBatches, Occlusion, Sample
from ..engine.evaluation import Evaluation, labels, moments
from ..runtime import Runtime
from .pictures import to_picture
from .rows import Row, Tile, fit
from .sampling import SEED, embed, scored_queries

SHARES = (0.0, 0.2, 0.4, 0.6, 0.8)
DIRECTIONS = {"top": ("top",), "bottom": ("bottom",), "side": ("left", "right")}  # queries take turns


@dataclass(frozen=True)
class OcclusionCurves:
    """For each of the `DIRECTIONS`, the mAP of `queries` sampled queries at each of the `SHARES`."""

    queries: int
    mAP: dict[str, list[float]]
    example: Row


def can_cover(evaluation: Evaluation) -> bool:
    """Whether the gallery holds, for every query, an image of somebody else."""
    return len({sample.pid for sample in evaluation.gallery}) > 1


def pick_covers(queries: list[Sample], evaluation: Evaluation) -> list[str]:
    """For each query, a gallery image of another identity."""
    rng = np.random.default_rng(SEED)
    pids = np.array([sample.pid for sample in evaluation.gallery])
    return [evaluation.gallery[rng.choice(np.flatnonzero(pids != query.pid))].path for query in queries]


def occlusion_curves(
    evaluation: Evaluation, runtime: Runtime, preprocessing: Preprocessing, most: int
) -> OcclusionCurves:
    """Hide ever more of up to `most` queries, and rank the evaluation's gallery features for them.

    The queries are not normalised: if the gallery's features are, their length changes no ranking.
    """
    chosen = scored_queries(evaluation, most)
    queries = [evaluation.query[index] for index in chosen]
    covers = pick_covers(queries, evaluation)
    q_pids, g_pids, q_camids, g_camids = labels(queries, evaluation.gallery)

    times = moments(queries, evaluation.gallery)

    def mean_ap(features: Tensor) -> float:
        gallery, metric = evaluation.gallery_features, evaluation.metric
        return metrics.score_features(
            features, gallery, q_pids, g_pids, q_camids, g_camids, metric, moments=times
        ).mAP

    steps = [(sides, share) for sides in DIRECTIONS.values() for share in SHARES[1:]]
    occlusions = [
        Occlusion(sides[turn % len(sides)], share, cover)
        for sides, share in steps
        for turn, cover in enumerate(covers)
    ]
    hidden = embed(runtime, preprocessing, queries * len(steps), occlusions)
    whole = mean_ap(evaluation.query_features[chosen])
    by_direction = hidden.unflatten(0, (len(DIRECTIONS), -1, len(queries)))
    curves = {name: [whole, *map(mean_ap, features)] for name, features in zip(DIRECTIONS, by_direction)}
    return OcclusionCurves(len(queries), curves, _example(queries[0], covers[0], preprocessing))


def _example(query: Sample, cover: str, preprocessing: Preprocessing) -> Row:
    share = SHARES[2]
    image = ImageBatches([query], preprocessing.height, preprocessing.width).image(0)
    shown = {name: Occlusion(sides[0], share, cover).apply(image) for name, sides in DIRECTIONS.items()}
    tiles = [Tile(fit(to_picture(pixels)), name) for name, pixels in {"query": image, **shown}.items()]
    return Row(f"A query with {share:.0%} hidden", tiles)
