import pytest
import torch
from torch import nn
from torch.nn import functional as F

from tests.support import small_model
from torchreid_msga.checkpoint import build_model
from torchreid_msga.models import as_reid_model
from torchreid_msga.models.graph.adjacency import adjacency
from torchreid_msga.report import saliency
from torchreid_msga.report.saliency import heat_map


def noise(*size):
    return torch.randn(3, *size, generator=torch.Generator().manual_seed(1))


class Window(nn.Module):
    """A CNN that is active everywhere, but whose unit-length feature reads only two cells."""

    def __init__(self, row, column):
        super().__init__()
        torch.manual_seed(0)
        self.cells, self.row, self.column = nn.Conv2d(3, 32, 8, 8), row, column

    def forward(self, images):
        return F.normalize(self.cells(images)[:, :, self.row : self.row + 2, self.column].flatten(1))


@pytest.mark.parametrize(("row", "column"), [(0, 3), (5, 1)])
def test_heat_lies_only_where_a_cnn_reads(row, column):
    heat = heat_map(as_reid_model(Window(row, column)), noise(64, 32))
    assert heat.nonzero().tolist() == [[row, column], [row + 1, column]]
    assert heat.max() > 0.1


@pytest.mark.parametrize("layers", [0, 2])
@pytest.mark.parametrize(("row", "column"), [(0, 2), (4, 0)])
def test_heat_finds_the_one_object_in_an_empty_image(layers, row, column):
    model = small_model(layers=layers, stride=16, image_size=(96, 48)).eval()
    nn.init.zeros_(model.backbone.patch_embed.bias)
    image = 0.01 * noise(96, 48) - model.backbone.input_shift / model.backbone.input_scale
    image[:, 16 * row : 16 * row + 16, 16 * column : 16 * column + 16] += 0.1 * noise(16, 16)
    heat = heat_map(model, image)
    assert divmod(int(heat.argmax()), 3) == (row, column)


def test_heat_is_how_far_the_feature_moves_when_a_patch_fades(monkeypatch):
    monkeypatch.setattr(saliency, "PROBES", 256)
    model, image = small_model(stride=16, image_size=(96, 48)).double().eval(), noise(96, 48).double()
    fade = 1 - 1e-5 * torch.eye(18).view(18, 1, 6, 3).double()
    heat, feature = heat_map(model, image), model.forward_features(image[None])
    model.backbone.patch_embed.register_forward_hook(lambda _module, _inputs, patches: patches * fade)
    moved = (model.forward_features(image.expand(18, -1, -1, -1)) - feature).norm(dim=1).view(6, 3) / 1e-5
    torch.testing.assert_close(heat, moved, rtol=0.15, atol=0)
    assert torch.corrcoef(torch.stack([heat.flatten(), moved.flatten()]))[0, 1] > 0.95


@pytest.mark.parametrize(
    ("name", "size", "grid"),
    [("resnet18", (128, 64), (4, 2)), ("pcb_p4", (64, 32), (4, 2)), ("hacnn", (160, 64), (10, 4))],
)
def test_torchreids_models_are_explained_by_their_last_map(name, size, grid):
    torch.manual_seed(0)
    heat = heat_map(as_reid_model(build_model(name, 2).network.eval()), noise(*size))
    assert heat.shape == grid and heat.min() > 1e-6


def test_a_frozen_model_is_explained_and_left_as_it_was():
    model = small_model().eval().requires_grad_(False)
    with torch.no_grad():
        assert torch.equal(heat_map(model, noise(64, 32)), heat_map(model, noise(64, 32)))
    assert not any(module._forward_hooks for module in model.modules())


def test_graph_maps_are_of_each_layers_own_input():
    model, image = small_model(layers=2).eval(), noise(64, 32)
    maps = {name: shown.values for name, shown in model.maps(image, patch=(3, 1)).items()}
    nodes = model.graph.layers[0](model.backbone(image[None]))
    assert torch.equal(maps["neighbours\nlayer 2"].flatten(), adjacency(nodes)[0, 1 + 3 * 2 + 1, 1:])
    assert maps["neighbours\nlayer 1"][3, 1] and maps["attention\nlayer 1"].shape == (5, 2)
    own = model.graph.layers[1].attention_weights(nodes)[0, :, 0, 0].mean()
    torch.testing.assert_close(maps["attention\nlayer 2"].sum() + own, torch.tensor(1.0))


def test_values_are_drawn_at_the_centres_of_overlapping_patches():
    values = torch.zeros(10, 5)
    values[7, 1] = 1
    lit = small_model(stride=12).to_pixels(values, (128, 64), "nearest")
    assert lit.shape == (128, 64)
    assert (lit.nonzero() + 0.5).mean(dim=0).tolist() == [7 * 12 + 8, 1 * 12 + 8]
