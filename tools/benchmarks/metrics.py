"""Ranking, re-ranking and scoring a large gallery, beside torchreid."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from torchreid_msga import metrics

from . import Options, Row, Skip, Work

Labels = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # q_pids, g_pids, q_camids, g_camids
PEER_QUERIES = 256  # torchreid's ranker holds 21 bytes a pair, so a large gallery goes to it in slices


def market(options: Options, trained: bool = True) -> tuple[Tensor, Tensor, Labels]:
    """Return the user's features, or seeded ones of Market-1501's size that score like OSNet's."""
    generator = torch.Generator().manual_seed(0)
    if options.features:
        with np.load(options.features) as file:
            query, gallery = (torch.from_numpy(file[key]).float() for key in ("query", "gallery"))
            labels = file["q_pids"], file["g_pids"], file["q_camids"], file["g_camids"]
    else:
        queries, images, people = (60, 360, 15) if options.quick else (3368, 19281, 750)
        pids, camids = (torch.randint(count, (images,), generator=generator).numpy() for count in (people, 6))
        spread = 0.85 * (0.3 * torch.randn(images, 1, generator=generator)).exp()  # some images are hard
        looks = torch.randn(people, 48, generator=generator)[pids]
        looks += spread * torch.randn(images, 48, generator=generator)
        features = torch.nn.functional.normalize(looks @ torch.randn(48, 512, generator=generator))
        query, gallery = features[:queries], features[queries:]
        labels = pids[:queries], pids[queries:], camids[:queries], camids[queries:]
    if not trained:
        query, gallery = (torch.randn(side.shape, generator=generator) for side in (query, gallery))
    return query, gallery, labels


def crowd(options: Options, size: int) -> tuple[Tensor, Tensor, Labels]:
    """Return `market` with distractors up to `size`, each a blend of two gallery features."""
    query, known, (q_pids, g_pids, q_camids, g_camids) = market(options)
    extra = max(0, (size // 100 if options.quick else size) - len(known))
    generator = torch.Generator().manual_seed(1)
    gallery = known.new_empty(len(known) + extra, known.shape[1])
    gallery[: len(known)] = known
    mean = known.mean(0)
    for tile in gallery[len(known) :].split(4096):
        pairs = known[torch.randint(len(known), (2, len(tile)), generator=generator)]
        tile.copy_(mean + (pairs - mean).sum(0) / 2**0.5)
    g_pids, g_camids = (np.pad(ids, (0, extra), constant_values=-1) for ids in (g_pids, g_camids))
    return query, gallery, (q_pids, g_pids, q_camids, g_camids)


def cython_ranker() -> Callable[..., tuple[np.ndarray, float]]:
    from torchreid.metrics import rank

    if not rank.IS_CYTHON_AVAI:
        raise Skip("no Cython ranker: run `python setup.py build_ext --inplace` in the --upstream checkout")
    return rank.evaluate_rank


def our_rank(options: Options, trained: bool) -> Work:
    query, gallery, labels = market(options, trained)
    distances = metrics.distance_matrix(query, gallery).to(options.device)
    return lambda: np.append(*metrics.evaluate_rank(distances, *labels))


def peer_rank(options: Options, trained: bool) -> Work:
    evaluate_rank = cython_ranker()
    query, gallery, labels = market(options, trained)
    distances = metrics.distance_matrix(query, gallery).numpy()
    return lambda: np.append(*evaluate_rank(distances, *labels))


def our_re_rank(options: Options) -> Work:
    query, gallery, _ = market(options)
    return partial(metrics.re_rank, query.to(options.device), gallery.to(options.device))


def peer_re_rank(options: Options) -> Work:
    """Its three distance matrices are made before the clock starts; ours are part of the work."""
    from torchreid.metrics import compute_distance_matrix
    from torchreid.utils import re_ranking

    query, gallery, _ = market(options)
    pairs = ((query, gallery), (query, query), (gallery, gallery))
    return partial(re_ranking, *(compute_distance_matrix(a, b).numpy() for a, b in pairs))


def our_score(options: Options, size: int) -> Work:
    query, gallery, labels = crowd(options, size)
    query, gallery = query.to(options.device), gallery.to(options.device)

    def work() -> np.ndarray:
        scores = metrics.score_features(query, gallery, *labels)
        return np.append(scores.cmc, scores.mAP)

    return work


def peer_score(options: Options, size: int) -> Work:
    from torchreid.metrics import compute_distance_matrix

    evaluate_rank = cython_ranker()
    query, gallery, (q_pids, g_pids, q_camids, g_camids) = crowd(options, size)
    matched = np.flatnonzero(
        [(g_camids[g_pids == pid] != camid).any() for pid, camid in zip(q_pids, q_camids)]
    )

    def score(rows: np.ndarray) -> np.ndarray:
        distances = compute_distance_matrix(query[rows], gallery).numpy()
        return len(rows) * np.append(
            *evaluate_rank(distances, q_pids[rows], g_pids, q_camids[rows], g_camids)
        )

    slices = np.split(matched, range(PEER_QUERIES, len(matched), PEER_QUERIES))
    return lambda: sum(map(score, slices)) / len(matched)


ROWS = [
    *(
        Row(
            name,
            "torchreid's Cython ranker",
            target,
            partial(our_rank, trained=trained),
            partial(peer_rank, trained=trained),
            tolerance=1e-3,  # it breaks ties its own way, and one query in 3,368 is 3e-4 of the CMC
            checkout="upstream",
        )
        for name, target, trained in (("rank", "20x", True), ("rank_untrained", "no slower", False))
    ),
    Row(
        "re_rank",
        "torchreid's re_ranking",
        "5x, in 1/5 of the memory",
        our_re_rank,
        peer_re_rank,
        # The share of distances that differ: rounding can swap two equally near neighbours.
        difference=lambda ours, peer: np.mean(~(np.abs(ours - peer) < 1e-4)),
    ),
    *(
        Row(
            f"score_{size // 1000}k",
            f"torchreid's distance matrix and Cython ranker, {PEER_QUERIES} queries at a time",
            "under 2 GB added, time linear in the gallery",
            partial(our_score, size=size),
            partial(peer_score, size=size),
            tolerance=1e-3,
            checkout="upstream",
        )
        for size in (52_000, 520_000)
    ),
]
