import pytest
import torch

from tests.models import reference
from tests.support import small_model
from torchreid_msga.models.backbone import patch_grid
from torchreid_msga.models.graph.adjacency import adjacency


@pytest.fixture(params=["dense", "scatter"])
def aggregation(request):
    if request.param == "scatter":
        pytest.importorskip("torch_scatter")
    return request.param


@pytest.mark.parametrize(
    ("layers", "heads", "literal"), [(3, 2, False), (3, 2, True), (2, 4, True), (1, 8, False)]
)
def test_outputs_and_gradients_match_the_transcription(aggregation, layers, heads, literal):
    model = small_model(layers=layers, heads=heads, literal=literal, aggregation=aggregation).double()
    tokens = (torch.randn(2, 7, 64) + torch.randn(2, 1, 64)).double().requires_grad_()
    assert 0.3 < adjacency(tokens).float().mean() < 0.9
    expected = torch.stack([reference.nodes(model, image, literal) for image in tokens])
    feature = model.pool(tokens)
    torch.testing.assert_close(feature, expected[:, 0], rtol=1e-9, atol=1e-11)
    every_node = model.channel(tokens[:, :1]) * model.graph.all_nodes(tokens)
    torch.testing.assert_close(every_node, expected, rtol=1e-9, atol=1e-11)

    inputs = [tokens, *model.graph.parameters(), *model.channel.parameters()]
    direction = torch.randn_like(feature)
    ours, theirs = (torch.autograd.grad(x, inputs, direction) for x in (feature, expected[:, 0]))
    assert all(gradient.any() for gradient in theirs)
    torch.testing.assert_close(ours, theirs, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("seed", range(10))
def test_the_graph_is_algorithm_1_even_with_zero_vectors(seed):
    torch.manual_seed(seed)
    nodes = torch.randn(3, 9, 5) + seed % 2
    nodes[0, 4] = 0
    assert adjacency(nodes).tolist() == [reference.adjacency(image.double()) for image in nodes]


def test_the_graph_is_compared_in_fp32_under_autocast():
    nodes = torch.randn(2, 50, 64, generator=torch.Generator().manual_seed(0)) + 3
    with torch.autocast("cpu", torch.bfloat16):
        mixed = adjacency(nodes)
    assert torch.equal(mixed, adjacency(nodes))


def test_a_feature_does_not_depend_on_its_batch(aggregation):
    model = small_model(aggregation=aggregation).eval()
    images = torch.randn(5, 3, 64, 32) * torch.arange(1, 6).view(5, 1, 1, 1)
    alone = torch.cat([model(image[None]) for image in images])
    torch.testing.assert_close(model(images), alone, rtol=1e-4, atol=1e-4)


def test_patch_counts():
    assert patch_grid((256, 128), 16, 12) == (21, 10)
    assert patch_grid((256, 128), 16, 11) == (22, 11)


def test_taking_one_image_at_a_time_changes_nothing(monkeypatch):
    model, tokens = small_model(), torch.randn(3, 9, 64, requires_grad=True)

    def run():
        feature = model.pool(tokens)
        return feature, *torch.autograd.grad(feature.square().sum(), tokens)

    together = run()
    monkeypatch.setattr("torchreid_msga.models.graph.aggregation.CACHED_SCORES", 1)
    torch.testing.assert_close(run(), together)
