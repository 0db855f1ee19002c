"""An evaluation's ranked lists, in the order in which they were scored."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from .. import metrics
from ..engine.evaluation import Evaluation, labels
from ..errors import UserError
from ..metrics.distance import BLOCK_ROWS
from ..progress import progress
from .pictures import distinct
from .strips import Match, Strip, draw_strips

log = logging.getLogger(__name__)


def identity(evaluation: Evaluation, pid: int) -> str:
    """A person's name in the data set, or else their number."""
    return evaluation.identities.get(pid, f"id {pid}")


def query_name(evaluation: Evaluation, index: int) -> str:
    """A query's person and file."""
    query = evaluation.query[index]
    return f"{identity(evaluation, query.pid)} · {Path(query.path).name}"


def ranked_lists(evaluation: Evaluation, queries: Sequence[int], topk: int) -> Iterator[Strip]:
    """The `topk` results of each of the `queries`.

    As in scoring, the query's person from its own camera or moment is left out, and a tie counts against a
    match.
    """
    pids = labels(evaluation.query, evaluation.gallery)[1]
    for index, distances in zip(queries, _distances(evaluation, queries)):
        query = evaluation.query[index]
        own = pids == query.pid
        order = np.lexsort((own, distances))
        order = order[
            ~np.isin(
                order, [i for i in np.flatnonzero(own).tolist() if not query.matches(evaluation.gallery[i])]
            )
        ]
        matches = [
            Match(evaluation.gallery[i].path, f"#{rank} · {identity(evaluation, int(pids[i]))}", bool(own[i]))
            for rank, i in enumerate(order[:topk], 1)
        ]
        outcome = "no match in the gallery, not scored"
        if len(ranks := 1 + np.flatnonzero(own[order])):
            found = f"{len(ranks)} matches, the first" if len(ranks) > 1 else "one match,"
            outcome = f"AP {evaluation.scores.ap[index]:.1%}, {found} at rank {ranks[0]}"
        yield Strip(query.path, matches, f"{query_name(evaluation, index)} · {outcome}")


def _distances(evaluation: Evaluation, queries: Sequence[int]) -> Iterator[np.ndarray]:
    for start in range(0, len(queries), BLOCK_ROWS):
        rows = list(queries[start : start + BLOCK_ROWS])
        if evaluation.distances is not None:
            yield from evaluation.distances[rows]
        else:
            features = evaluation.query_features[rows], evaluation.gallery_features
            yield from metrics.distance_matrix(*features, evaluation.metric).cpu().numpy()


def worst_and_typical(evaluation: Evaluation, worst: int, typical: int) -> tuple[list[int], list[int]]:
    """The queries of lowest AP, and others at even steps through all APs. Both lists rise."""
    ap = evaluation.scores.ap
    order = np.argsort(ap, kind="stable")[: np.isfinite(ap).sum()].tolist()
    steps = (order[(2 * step + 1) * len(order) // (2 * typical)] for step in range(typical))
    return order[:worst], [index for index in dict.fromkeys(steps) if index not in order[:worst]]


def save_ranked_lists(evaluation: Evaluation, folder: Path, topk: int) -> None:
    """torchreid's `test.visrank`: a JPEG for each query, named after it, with -2, -3, ... where need be."""
    if topk < 1:
        raise UserError(f"test.visrank_topk must be 1 or more, not {topk}.")
    names = list(distinct(Path(query.path).stem for query in evaluation.query))
    strips = ranked_lists(evaluation, range(len(names)), topk)
    for name, strip in zip(progress(names, "Drawing", unit="query"), strips):
        draw_strips([strip], Path(folder, f"{name}.jpg"))
    log.info(f'Saved {len(names)} ranked lists to "{folder}"')
