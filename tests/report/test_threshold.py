import numpy as np
import pytest
import torch
from torch.nn import functional as F

from tests.support import small_model
from torchreid_msga import Extractor
from torchreid_msga.checkpoint import describe, save_file
from torchreid_msga.data.samples import Sample
from torchreid_msga.report.threshold import used_cameras, verify, verify_without_cameras


def clusters(count):
    """`count` people, with one query and one gallery image each."""
    torch.manual_seed(0)
    features = F.normalize(torch.randn(count, 16) + 0.5 * torch.randn(2, count, 16), dim=2)
    sides = ([Sample("", pid, camid) for pid in range(count)] for camid in (0, 1))
    return verify(*sides, *features), features[0] @ features[1].T


@pytest.mark.parametrize(
    ("count", "rates"), [(5, []), (20, [0.1]), (100, [0.1, 0.01]), (600, [0.1, 0.01, 1e-3, 1e-4])]
)
def test_only_rates_with_enough_pairs_are_quoted_and_each_holds(count, rates):
    verification, similarity = clusters(count)
    assert [point.fpr for point in verification.points] == rates
    same = torch.eye(count, dtype=torch.bool)
    for fpr, tpr, threshold in verification.points:
        assert 0.9 * fpr < (similarity[~same] >= threshold).double().mean() <= fpr
        assert (similarity[same] >= threshold).double().mean() == pytest.approx(tpr, abs=0.002)
    assert (verification.suggested and verification.suggested.fpr) == min(rates[:3], default=None)


def test_no_threshold_for_one_person_or_for_features_that_are_all_alike():
    sides = [[Sample("", pid, camid) for pid in range(30)] for camid in (0, 1)]
    assert verify(sides[0][:1], sides[1][:1], *torch.ones(2, 1, 4)) is None
    assert verify(*sides, *torch.ones(2, 30, 4)).suggested is None


def test_the_threshold_is_measured_on_an_extractors_features(scored, tmp_path):
    run = scored(small_model(num_cameras=2))
    evaluation = run.evaluation
    save_file(describe(run.runtime.model, run.preprocessing), tmp_path / "model.pth")
    extract = Extractor(tmp_path / "model.pth", "cpu")
    sides = evaluation.query, evaluation.gallery
    expected = verify(*sides, *(extract([sample.path for sample in side]) for side in sides)).roc
    known = verify(*sides, evaluation.query_features, evaluation.gallery_features).roc
    measured = verify_without_cameras(evaluation, run.runtime, run.preprocessing, 100).roc
    assert used_cameras(evaluation, run.runtime)
    np.testing.assert_allclose(measured.at_fpr(0.5), expected.at_fpr(0.5), atol=1e-4)
    assert abs(known.at_fpr(0.5)[1] - expected.at_fpr(0.5)[1]) > 1e-3


def test_the_smallest_sample_still_holds_a_match(scored):
    run = scored(small_model(num_cameras=2))
    sample = verify_without_cameras(run.evaluation, run.runtime, run.preprocessing, 1)
    assert sample.queries == 1 and sample.gallery <= 4 and sample.roc.tpr[-1] == 1
