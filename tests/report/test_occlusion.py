import pytest
from torch import nn

from tests.support import small_model
from torchreid_msga.report.occlusion import occlusion_curves, pick_covers


def curves(run, most=100):
    return occlusion_curves(run.evaluation, run.runtime, run.preprocessing, most)


class Head(nn.Module):
    """Reads only the top tenth of an image."""

    def forward(self, images):
        return images[:, :, :6].flatten(1)


def test_only_hiding_what_a_model_reads_changes_its_score(scored):
    run = scored(Head())
    result, whole = curves(run), run.evaluation.scores.mAP
    assert result.mAP["bottom"] == pytest.approx([whole] * 5)
    assert result.mAP["top"][0] == pytest.approx(whole)
    assert result.mAP["top"][1:] == [result.mAP["top"][1]] * 4 != pytest.approx([whole] * 4)
    assert len(set(result.mAP["side"])) > 2


def test_normalised_gallery_features_give_the_cosine_curve(scored):
    unit, cosine = (
        curves(scored(small_model(), **options)) for options in ({"normalize": True}, {"metric": "cosine"})
    )
    assert unit.mAP == cosine.mAP


def test_the_sample_is_seeded_and_limited(scored):
    run = scored(Head())
    assert curves(run, 3).queries == 3 and curves(run).queries == 6
    assert curves(run, 3).mAP == curves(run, 3).mAP


def test_a_cover_never_shows_the_querys_own_person(on_a_line):
    gallery = [(f"{i}.png", 1, 1, 0) for i in range(30)] + [("other.png", 2, 1, 0)]
    evaluation = on_a_line([("q.png", 1, 0, 0)], gallery)
    assert set(pick_covers(evaluation.query * 20, evaluation)) == {evaluation.gallery[-1].path}
