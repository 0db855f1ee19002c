import numpy as np
import pytest
from scipy.stats import beta

from torchreid_msga.metrics import interval, roc, score_features
from torchreid_msga.metrics.verification import auc


@pytest.mark.parametrize("hits", [3, 8, 12])
def test_one_query_for_each_identity_gives_jeffreys_interval(hits):
    low, high = interval(np.arange(12) < hits, np.arange(12))
    expected = beta.ppf([0.025, 0.975], hits + 0.5, 12.5 - hits)
    assert (low, high) == pytest.approx(expected, abs=0.025) and low <= hits / 12 <= high


def test_more_queries_of_the_same_people_do_not_narrow_it():
    values = np.random.default_rng(0).random(20)
    repeated = interval(np.r_[values.repeat(50), np.nan], np.r_[np.arange(20).repeat(50), 99])
    assert repeated == pytest.approx(interval(values, np.arange(20)))


def test_a_match_at_nearly_the_same_moment_is_junk():
    features, ids = (
        (np.array([[1.0, 0]]), np.array([[1, 0], [1, 0.5], [1, 1.0]])),
        ([1], [1, 2, 1], [0], [1, 1, 1]),
    )
    moments = [11 / 30], [40 / 30, 11 / 30, 41 / 30]
    assert (
        score_features(*features, *ids).first == 1
        and score_features(*features, *ids, moments=moments).first == 2
    )
    assert roc(*features, *ids, moments).auc == 0


def test_auc_counts_ties_half():
    assert auc(np.array([1, 2]), np.array([2, 3])) == 0.875
