import numpy as np
import pytest
import torch
from torchreid.metrics import compute_distance_matrix
from torchreid.utils import re_ranking

from torchreid_msga.errors import UserError
from torchreid_msga.metrics import re_rank


def torchreids(query, gallery, metric="euclidean", **options):
    query, gallery = torch.from_numpy(query), torch.from_numpy(gallery)
    pairs = ((query, gallery), (query, query), (gallery, gallery))
    return re_ranking(*(compute_distance_matrix(a, b, metric).numpy() for a, b in pairs), **options)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(
    "options",
    [{}, {"k1": 5, "k2": 1}, {"k1": 7, "k2": 12, "lambda_value": 0}, {"k1": 1, "k2": 2, "lambda_value": 0.9}],
)
def test_results_are_torchreids(people, metric, options):
    query, gallery, _ = people(1, queries=270, gallery=330)
    distances = re_rank(query, gallery, metric=metric, **options)
    assert distances.dtype == np.float32
    np.testing.assert_allclose(distances, torchreids(query, gallery, metric, **options), atol=1e-5)


@pytest.mark.parametrize(("queries", "images"), [(1, 1), (1, 4), (5, 2), (3, 17), (3, 18), (3, 19)])
def test_sets_smaller_than_the_neighbourhood(people, queries, images):
    query, gallery, _ = people(0, queries, images)
    np.testing.assert_allclose(re_rank(query, gallery), torchreids(query, gallery), atol=1e-5)


def test_a_query_that_is_in_the_gallery_finds_itself(people):
    gallery = people(0)[1]
    assert re_rank(gallery[:40], gallery).argmin(1).tolist() == list(range(40))


def test_more_duplicates_than_neighbours(people):
    query, gallery, _ = people(0)
    gallery[:50] = query[0]
    distances = re_rank(query, gallery)
    assert np.isfinite(distances).all()
    assert distances[0].argmin() < 50
    assert distances[0, :50].max() < np.median(distances[0])


def test_an_empty_side_gives_an_empty_result(people):
    query, gallery, _ = people(0)
    assert re_rank(query[:0], gallery).shape == (0, 300)
    assert re_rank(query, gallery[:0]).shape == (40, 0)


@pytest.mark.parametrize(("name", "value"), [("k1", 0), ("k2", 1.5), ("lambda_value", 2)])
def test_bad_options_are_named(people, name, value):
    with pytest.raises(UserError, match=name):
        re_rank(*people(0)[:2], **{name: value})
