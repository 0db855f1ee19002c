import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from torchreid_msga.errors import UserError
from torchreid_msga.metrics import distance_matrix, roc


def similarities(query, gallery, q_pids, g_pids, q_camids, g_camids):
    """Return those of the valid pairs of one person, and of two people."""
    cosines = 1 - distance_matrix(query, gallery, "cosine").double().numpy()
    same = q_pids[:, None] == g_pids
    return cosines[same & (q_camids[:, None] != g_camids)], cosines[~same]


@pytest.mark.parametrize("queries", [3, 256, 300])
def test_every_point_is_a_count_of_pairs(people, queries):
    query, gallery, labels = people(0, queries, gallery=60)
    right, wrong = similarities(query, gallery, *labels)
    curve = roc(query, gallery, *labels)
    for rates, pairs in ((curve.tpr, right), (curve.fpr, wrong)):
        accepted = len(pairs) - np.sort(pairs).searchsorted(curve.thresholds)
        np.testing.assert_allclose(rates * len(pairs), accepted, atol=1e-6)
        assert (rates[0], rates[-1]) == (0, 1)
    assert curve.auc == pytest.approx(
        mannwhitneyu(right, wrong).statistic / right.size / wrong.size, abs=1e-4
    )


@pytest.mark.parametrize("fpr", [0, 1e-3, 0.01, 0.5, 1])
def test_the_threshold_keeps_its_promise(people, fpr):
    query, gallery, labels = people(0)
    right, wrong = similarities(query, gallery, *labels)
    tpr, threshold = roc(query, gallery, *labels).at_fpr(fpr)
    assert np.mean(wrong >= threshold) <= fpr
    assert np.mean(right >= threshold) == pytest.approx(tpr)
    assert tpr == pytest.approx(
        max(np.mean(right >= t) for t in right if np.mean(wrong >= t) <= fpr), abs=2e-3
    )


def test_a_collapsed_model_is_at_chance(people):
    query, gallery, labels = people(0)
    curve = roc(np.ones_like(query), np.ones_like(gallery), *labels)
    assert curve.auc == 0.5
    tpr, threshold = curve.at_fpr(0.1)
    assert tpr == 0 and 1 < threshold < 1.001


def test_bad_input_is_named():
    with pytest.raises(UserError, match="No query has a match"):
        roc([[1]], [[1], [1]], [1], [1, 2], [0], [0, 0])
    with pytest.raises(UserError, match="different people"):
        roc([[1]], [[1], [1]], [1], [1, 1], [0], [0, 1])
    with pytest.raises(UserError, match="between 0 and 1"):
        roc([[1]], [[1], [1]], [1], [1, 2], [0], [1, 1]).at_fpr(5)
