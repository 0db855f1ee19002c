import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from torchreid_msga.errors import UserError
from torchreid_msga.metrics import nearest, neighbours


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
@pytest.mark.parametrize(
    ("queries", "images", "k"), [(1, 5003, 1), (37, 5003, 4), (20, 3000, 1500), (3, 4, 10)]
)
def test_results_are_those_of_a_full_sort(people, monkeypatch, metric, queries, images, k):
    monkeypatch.setattr(neighbours, "_QUERY_ROWS", 16)
    monkeypatch.setattr(neighbours, "_BLOCK", 16 * 1001)
    query, gallery, _ = people(0, queries, images)
    full = 1 - query @ gallery.T if metric == "dot" else cdist(query, gallery, metric.replace("eu", "sqeu"))
    distances, indices = nearest(query, gallery, k, metric)
    np.testing.assert_allclose(distances, np.sort(full)[:, :k], atol=1e-4)
    np.testing.assert_allclose(np.take_along_axis(full, indices, 1), distances, atol=1e-4)
    assert all(len(set(row)) == min(k, images) for row in indices)


@pytest.mark.parametrize("seed", range(10))
def test_smallest_is_topk_even_with_ties(seed):
    generator = torch.Generator().manual_seed(seed)
    values = torch.randint(4**seed + 1, (5, 9000 + seed), generator=generator).float()
    least, columns = neighbours.smallest(values, 7)
    assert least.equal(values.topk(7, largest=False).values)
    assert least.equal(values.gather(1, columns))
    assert columns.sort().values.diff().all()


def test_equally_near_results_are_in_gallery_order():
    assert nearest([[0]], [[2], [1], [-2], [-1], [1]], 5)[1].tolist() == [[1, 3, 4, 0, 2]]


def test_an_empty_side_gives_an_empty_result(people):
    query, gallery, _ = people(0)
    assert [part.shape for part in nearest(query[:0], gallery, 5)] == [(0, 5)] * 2
    assert [part.shape for part in nearest(query, gallery[:0], 5)] == [(40, 0)] * 2


def test_k_must_be_positive(people):
    with pytest.raises(UserError, match="k must be"):
        nearest(*people(0)[:2], 0)
