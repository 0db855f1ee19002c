from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.support import small_model
from torchreid_msga.report import save_ranked_lists
from torchreid_msga.report.ranked import ranked_lists, worst_and_typical

GALLERY = [("own.png", 1, 0, 0), ("match.png", 1, 1, 2), ("tied.png", 2, 1, 2), ("near.png", 3, 0, 1)]


def test_lists_follow_the_scoring_rules(on_a_line):
    evaluation = on_a_line([("q.png", 1, 0, 0), ("lost.png", 9, 0, 0)], GALLERY)
    found, lost = ranked_lists(evaluation, [0, 1], 10)
    marks = [(Path(match.path).stem, match.correct) for match in found.matches]
    assert marks == [("near", False), ("tied", False), ("match", True)]
    assert "AP 33.3%, one match, at rank 3" in found.caption
    assert "not scored" in lost.caption and len(lost.matches) == 4


@pytest.mark.parametrize("options", [{"metric": "euclidean"}, {"metric": "cosine"}, {"rerank": True}])
def test_each_list_has_the_precision_that_was_scored(scored, options):
    evaluation = scored(small_model(), **options).evaluation
    for strip, ap in zip(ranked_lists(evaluation, range(6), 100), evaluation.scores.ap, strict=True):
        ranks = 1 + np.flatnonzero([match.correct for match in strip.matches])
        assert np.mean(np.arange(1, len(ranks) + 1) / ranks) == pytest.approx(ap)


def test_re_ranked_distances_decide_the_order(on_a_line):
    evaluation = replace(on_a_line([("q.png", 1, 0, 0)], GALLERY), distances=np.array([[0.0, 1, 2, 3]]))
    assert [match.correct for match in next(ranked_lists(evaluation, [0], 2)).matches] == [True, False]


def test_queries_that_share_a_name_keep_a_picture_each(on_a_line, tmp_path):
    names = ["a/1.png", "b/1.png", "b/1.jpg", "c/1-2.png", "a/X.png", "b/x.png"]
    evaluation = on_a_line([(name, 1, 0, i) for i, name in enumerate(names)], GALLERY)
    save_ranked_lists(evaluation, tmp_path / "visrank", 2)
    files = list((tmp_path / "visrank").iterdir())
    assert len({file.name.lower() for file in files}) == len({file.read_bytes() for file in files}) == 6
    assert tmp_path / "visrank/1.jpg" in files


def test_worst_come_first_and_typical_span_the_rest(on_a_line):
    evaluation = on_a_line([("q.png", 1, 0, 0)], GALLERY)
    ap = np.r_[np.nan, np.linspace(1, 0, 100)]
    worst, typical = worst_and_typical(replace(evaluation, scores=replace(evaluation.scores, ap=ap)), 2, 5)
    assert worst == [100, 99]
    assert ap[typical] == pytest.approx([0.1, 0.3, 0.5, 0.7, 0.9], abs=0.02)
    assert worst_and_typical(evaluation, 2, 5) == ([0], [])
