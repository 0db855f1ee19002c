import numpy as np
import pytest
import torch
from torchreid.metrics import compute_distance_matrix

from torchreid_msga import metrics
from torchreid_msga.errors import UserError

CALLS = {
    "distance_matrix": lambda q, g, labels, metric: metrics.distance_matrix(q, g, metric),
    "score_features": lambda q, g, labels, metric: metrics.score_features(q, g, *labels, metric).ap,
    "re_rank": lambda q, g, labels, metric: metrics.re_rank(q, g, metric=metric),
    "nearest": lambda q, g, labels, metric: metrics.nearest(q, g, 3, metric)[0],
    "roc": lambda q, g, labels, metric: metrics.roc(q, g, *labels).tpr,
}


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_distances_are_torchreids(people, metric):
    query, gallery, _ = people(0, gallery=5000)
    query[3] = gallery[7] = 0
    expected = compute_distance_matrix(torch.from_numpy(query), torch.from_numpy(gallery), metric)
    torch.testing.assert_close(metrics.distance_matrix(query, gallery, metric), expected, atol=1e-4, rtol=0)


def test_dot_is_one_less_the_product(people):
    query, gallery, _ = people(0)
    np.testing.assert_allclose(
        metrics.distance_matrix(query, gallery, "dot"), 1 - query @ gallery.T, atol=1e-5
    )


def test_squared_distances_are_never_negative(people):
    features = 100 + people(0)[1]
    assert metrics.distance_matrix(features, features).min() == 0


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_types_and_autocast_give_the_fp32_result(people, call, dtype):
    query, gallery, labels = people(0)
    query, gallery = (torch.from_numpy(100 * side).to(dtype).requires_grad_() for side in (query, gallery))
    expected = CALLS[call](query.float(), gallery.float(), labels, "euclidean")
    with torch.autocast("cpu"):
        np.testing.assert_array_equal(CALLS[call](query, gallery, labels, "euclidean"), expected)


def test_reduced_precision_is_off_for_the_product_and_back_after(people, monkeypatch):
    backends = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)
    seen, product = [], torch.mm

    def watched(*args, **kwargs):
        seen.extend(backend.fp32_precision for backend in backends)
        return product(*args, **kwargs)

    monkeypatch.setattr(torch, "mm", watched)
    torch.set_float32_matmul_precision("medium")
    try:
        metrics.distance_matrix(*people(0)[:2])
        assert torch.get_float32_matmul_precision() == "medium"
        assert [backend.fp32_precision for backend in backends] == ["tf32", "bf16"]
    finally:
        torch.set_float32_matmul_precision("highest")
    assert set(seen) == {"ieee"}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_non_finite_features_are_refused(people, call, metric, side, value):
    data = people(0)
    data[0][:, 2] = 0
    data[side][-1, 2] = value
    with pytest.raises(UserError, match="NaN or infinity"):
        CALLS[call](*data, metric)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_features_that_overflow_are_refused(people, metric):
    query, gallery, _ = people(0)
    with pytest.raises(UserError, match="overflow"):
        metrics.distance_matrix(query, gallery * 1e20, metric)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("call", CALLS)
def test_read_only_and_reversed_arrays_work_and_are_left_alone(people, call):
    query, gallery, labels = people(0)
    expected = CALLS[call](query[::-1].copy(), gallery.copy(), labels, "cosine")
    gallery.flags.writeable = False
    np.testing.assert_array_equal(CALLS[call](query[::-1], gallery, labels, "cosine"), expected)
    np.testing.assert_array_equal(np.r_[query, gallery], np.concatenate(people(0)[:2]))


def test_bad_arguments_are_named(people):
    query, gallery, _ = people(0)
    with pytest.raises(UserError, match="Did you mean 'cosine'"):
        metrics.distance_matrix(query, gallery, "cosin")
    with pytest.raises(UserError, match="16 values and gallery features 8"):
        metrics.distance_matrix(query, gallery[:, :8])
    with pytest.raises(UserError, match="query features must be a matrix"):
        metrics.distance_matrix(query[0], gallery)


@pytest.mark.parametrize("call", CALLS)
def test_work_stays_on_the_device_of_the_input(people, call):
    """Without a GPU: a tensor made on the default device, not the input's, is a meta tensor and fails."""
    data = people(0, gallery=3000)
    expected = CALLS[call](*data, "cosine")
    with torch.device("meta"):
        result = CALLS[call](*data, "cosine")
    np.testing.assert_array_equal(result, expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("call", ["distance_matrix", "score_features", "re_rank", "nearest"])
def test_a_gpu_gives_the_results_of_the_cpu(people, call):
    query, gallery, labels = people(0)
    with torch.autocast("cuda"):
        result = CALLS[call](torch.from_numpy(query).cuda(), gallery, labels, "euclidean")
    expected = CALLS[call](query, gallery, labels, "euclidean")
    np.testing.assert_allclose(torch.as_tensor(result).cpu(), expected, atol=1e-4)
