"""An evaluation's ranked lists, in the order in which they were scored."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

import numpy as np

from .. import metrics
from ..engine.evaluation import Evaluation, labels
from ..errors import UserError
from ..metrics.distance import BLOCK_ROWS
from ..progress import progress
from .strips import Match, Strip, draw_strips


def identity(evaluation: Evaluation, pid: int) -> str:
    """A person's name in the data set, or else their number."""
    return evaluation.identities.get(pid, f"id {pid}")


def ranked_lists(evaluation: Evaluation, queries: Sequence[int], topk: int) -> Iterator[Strip]:
    """The `topk` results of each of the `queries`.

    As in scoring, the query's person from its own camera is left out, and a tie counts against a match.
    """
    _, pids, _, camids = labels(evaluation.query, evaluation.gallery)
    for index, distances in zip(queries, _distances(evaluation, queries)):
        query = evaluation.query[index]
        own = pids == query.pid
        order = np.lexsort((own, distances))
        order = order[~(own & (camids == query.camid))[order]]
        matches = [
            Match(evaluation.gallery[i].path, f"{rank}. {identity(evaluation, int(pids[i]))}", bool(own[i]))
            for rank, i in enumerate(order[:topk], 1)
        ]
        outcome = "no match in the gallery, not scored"
        if own[order].any():
            outcome = f"AP {evaluation.scores.ap[index]:.1%}, first match at rank {own[order].argmax() + 1}"
        yield Strip(
            query.path, matches, f"{identity(evaluation, query.pid)} · {Path(query.path).name} · {outcome}"
        )


def _distances(evaluation: Evaluation, queries: Sequence[int]) -> Iterator[np.ndarray]:
    for start in range(0, len(queries), BLOCK_ROWS):
        rows = list(queries[start : start + BLOCK_ROWS])
        if evaluation.distances is not None:
            yield from evaluation.distances[rows]
        else:
            features = evaluation.query_features[rows], evaluation.gallery_features
            yield from metrics.distance_matrix(*features, evaluation.metric).cpu().numpy()


def save_ranked_lists(evaluation: Evaluation, folder: Path, topk: int) -> None:
    """torchreid's `test.visrank`: one JPEG for each query, named after it, with -2, -3, ... if that is taken."""
    if topk < 1:
        raise UserError(f"test.visrank_topk must be 1 or more, not {topk}.")
    total, taken = len(evaluation.query), set()
    for strip in progress(ranked_lists(evaluation, range(total), topk), "Drawing", total=total, unit="query"):
        stem = Path(strip.query).stem
        names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        name = next(name for name in names if name.casefold() not in taken)
        taken.add(name.casefold())
        draw_strips([strip], Path(folder, f"{name}.jpg"))
    print(f'Saved {total} ranked lists to "{folder}"')
