import numpy as np
import pytest
from scipy.sparse import csr_array

from torchreid_msga.errors import UserError
from torchreid_msga.metrics import clustering
from torchreid_msga.metrics.clustering import SAME_PERSON, centred, cluster
from torchreid_msga.metrics.strangers import Strangers


def crowd(people, shots, offset=0.0, seed=0):
    """Unit features of the same people for every seed. All share `offset` times one direction."""
    looks, pids = np.random.default_rng(99).normal(size=(people + 1, 64)), np.arange(people).repeat(shots)
    features = (
        looks[1 + pids] + offset * looks[0] + 0.5 * np.random.default_rng(seed).normal(size=(len(pids), 64))
    )
    return np.float32(features / np.linalg.norm(features, axis=1, keepdims=True)), pids


@pytest.mark.parametrize("block", [4000, 100])
@pytest.mark.parametrize("offset", [0, 2])
def test_people_are_found_whatever_they_share_and_however_many_blocks_it_takes(monkeypatch, block, offset):
    monkeypatch.setattr(clustering, "BLOCK", block)
    features, pids = crowd(60, 8, offset)
    labels = cluster(centred(features), SAME_PERSON)
    assert len(set(zip(labels, pids))) == labels.max() + 1 == 60


@pytest.mark.parametrize("block", [4000, 30])
def test_pairs_that_are_kept_apart_never_share_a_group(monkeypatch, block):
    monkeypatch.setattr(clustering, "BLOCK", block)
    features, _ = crowd(10, 12)
    apart = np.zeros((120, 120), bool)
    apart[np.arange(0, 120, 12), np.arange(1, 120, 12)] = True
    labels = cluster(features, 0.5, -100.0 * csr_array(apart | apart.T))
    assert (labels[::12] != labels[1::12]).all() and labels.max() + 1 == 20


@pytest.mark.parametrize(("shots", "offset"), [(1, 0), (6, 0), (6, 2)])
def test_the_automatic_threshold_turns_most_strangers_away_at_any_gallery_size(shots, offset):
    (gallery, pids), (queries, _), levels = crowd(400, shots, offset), crowd(400, 1, offset, seed=1), []
    for people in (30, 200):
        known = gallery[pids < people]
        limits = Strangers(known).thresholds(queries)
        accepted = (queries @ known.T).max(axis=1) >= limits
        assert accepted[:people].all() and accepted[200:].mean() < 0.25
        levels.append(limits.mean())
    assert levels[0] < levels[1]
    with pytest.raises(UserError, match="too few"):
        Strangers(gallery[pids < 2])
