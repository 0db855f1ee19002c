import inspect

import numpy as np
import pytest
import torch
from torchreid.metrics import rank

from torchreid_msga import metrics
from torchreid_msga.errors import UserError
from torchreid_msga.metrics import labels as labelling
from torchreid_msga.metrics import ranking


def slow_scores(distances, q_pids, g_pids, q_camids, g_camids):
    """Return each query's first rank, AP and INP from its full ranked list, wrong first among ties."""
    rows = []
    for row, pid, camid in zip(distances, q_pids, q_camids):
        listed = sorted((d, p == pid) for d, p, c in zip(row, g_pids, g_camids) if (p, c) != (pid, camid))
        ranks = [place for place, (_, right) in enumerate(listed, 1) if right]
        precisions = [found / place for found, place in enumerate(ranks, 1)]
        rows.append((ranks[0], np.mean(precisions), precisions[-1]) if ranks else (np.nan,) * 3)
    return np.array(rows).T


def random_case(people, seed):
    """Return untied distances and labels, for a gallery of 1 to 400 images."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 30), int(400 ** rng.random()), rng.integers(1, 20)
    query, gallery, labels = people(seed, *sizes, noise=rng.choice([0.3, 1.5, 10]))
    return metrics.distance_matrix(query, gallery).numpy().argsort().argsort().astype(np.float32), labels


@pytest.mark.parametrize("seed", range(40))
def test_results_are_torchreids(people, seed):
    distances, labels = random_case(people, seed)
    q_pids, g_pids, q_camids, g_camids = labels
    kept = ((q_pids[:, None] != g_pids) | (q_camids[:, None] != g_camids)).sum(1)
    max_rank = int(np.clip(kept[kept > 0].min(), 1, 50))  # torchreid is wrong past a query's last image
    expected_cmc, expected_map = rank.evaluate_rank(distances, *labels, max_rank)
    cmc, mAP = metrics.evaluate_rank(distances, *labels, max_rank)
    assert cmc.dtype == expected_cmc.dtype
    np.testing.assert_allclose(cmc, expected_cmc, atol=1e-6)
    assert mAP == pytest.approx(expected_map, abs=1e-6)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("as_on_gpu", [False, True])
def test_tied_distances_match_a_full_ranked_list(people, seed, as_on_gpu, monkeypatch):
    if as_on_gpu:
        monkeypatch.setattr(ranking, "_count_by_filtering", ranking._count_by_sorting)
    distances, labels = random_case(people, seed)
    distances = distances // 4 - 10
    first, ap, inp = slow_scores(distances, *labels)
    scores = metrics.score_distances(distances, *labels, max_rank=100)
    np.testing.assert_allclose(scores.cmc, [np.mean(first[~np.isnan(ap)] <= k) for k in range(1, 101)])
    np.testing.assert_allclose(scores.ap, ap)
    assert (scores.mAP, scores.mINP) == pytest.approx((np.nanmean(ap), np.nanmean(inp)))
    assert scores.unmatched == np.isnan(ap).sum()


def test_a_gallery_of_four_worked_by_hand():
    # Ann's list is junk, Bob, Ann, Ann. Bob's only image is from his camera, and Cy has none.
    labels = (["Ann", "Bob", "Cy"], ["Ann", "Bob", "Ann", "Ann"], [0, 1, 0], [0, 1, 1, 2])
    scores = metrics.score_distances([[0, 1, 2, 3]] * 3, *labels, max_rank=100)
    assert scores.cmc.tolist() == [0] + [1] * 99
    assert (scores.mAP, scores.mINP, scores.unmatched) == pytest.approx(((1 / 2 + 2 / 3) / 2, 2 / 3, 2))
    assert metrics.evaluate_rank([[0, 1, 2, 3]] * 3, *labels)[0].tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("value", [0, 1])
def test_a_collapsed_model_finds_nobody(people, metric, value):
    query, gallery, labels = people(0)
    query[:] = gallery[:] = value
    assert not metrics.score_features(query, gallery, *labels, metric).cmc.any()
    assert not metrics.score_distances(metrics.re_rank(query, gallery, metric=metric), *labels).cmc[0] > 0.2


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_streaming_changes_nothing(people, metric, monkeypatch):
    query, gallery, labels = people(0, queries=600, gallery=2500, identities=100)
    expected = metrics.score_distances(metrics.distance_matrix(query, gallery, metric), *labels)
    monkeypatch.setattr(labelling, "_MAX_PAIRS", 4000)
    scores = metrics.score_features(*map(torch.from_numpy, (query, gallery, *labels)), metric)
    np.testing.assert_allclose(scores.ap, expected.ap, atol=1e-4)
    np.testing.assert_array_equal(scores.cmc, expected.cmc)


def test_the_signature_is_torchreids():
    ours, theirs = (inspect.signature(module.evaluate_rank).parameters for module in (metrics, rank))
    assert [(p.name, p.default) for p in ours.values()] == [(p.name, p.default) for p in theirs.values()]


def test_the_cuhk03_metric_is_torchreids(people):
    query, gallery, labels = people(0, queries=8)
    distances = metrics.distance_matrix(query, gallery).numpy()
    results = []
    for module in (metrics, rank):
        np.random.seed(0)
        results.append(np.append(*module.evaluate_rank(distances, *labels, 5, use_metric_cuhk03=True)))
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("cuhk03", [False, True])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_non_finite_distances_are_refused(value, cuhk03):
    with pytest.raises(UserError, match="NaN or infinity"):
        metrics.evaluate_rank([[0, value]], [1], [1, 2], [0], [1, 1], use_metric_cuhk03=cuhk03)


def test_the_largest_float_is_a_distance():
    far = np.finfo(np.float32).max
    assert metrics.score_distances([[far, far, 0]], [1], [2, 2, 1], [0], [1, 1, 1]).mAP == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0, 1]], [1], [1, 2], [0], [0, 0]), "No query has a match"),
        (([[0, 1]], [3], [1, 2], [0], [1, 1]), "No query has a match"),
        (([[0, 1]], [1], [1], [0], [1, 1]), "g_pids has shape"),
        (([[0, 1]], [1], [1, 2], [0, 0], [1, 1]), "q_camids has shape"),
        (([[]], [1], [], [0], []), "0 gallery images"),
        (([[0, 1]], [1], [1, 2], [0], [1, 1], 0), "max_rank"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(UserError, match=message):
        metrics.score_distances(*arguments)
