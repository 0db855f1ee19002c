import pytest
import torch

from tests.support import small_model
from torchreid_msga.models.heads.parts import PartGraph, attention_targets, visible_shares
from torchreid_msga.models.interface import Targets
from torchreid_msga.runtime import Runtime


def test_a_hidden_patch_reaches_no_node():
    torch.manual_seed(0)
    graph, tokens = PartGraph(8, 4, learned=True), torch.randn(1, 1 + 8 * 4, 8)
    tokens[..., 0] = torch.arange(33) > 16  # marks the lower half, and the weight below calls it hidden
    graph.score.weight.data[-1, 0] = 100
    other = tokens.clone()
    other[:, 17:, 1:] += 5
    nodes, stripes = graph(tokens, (8, 4))[0], PartGraph(8, 4, learned=False)
    torch.testing.assert_close(nodes, graph(other, (8, 4))[0])
    torch.testing.assert_close(nodes[:, -1], tokens[:, 0], rtol=0, atol=0.05)  # the legs are out of sight
    assert (stripes(other, (8, 4))[0] - stripes(tokens, (8, 4))[0])[:, -1, 1:].min() > 4


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_hidden_patch_reaches_no_other_token_in_the_upper_blocks(precision):
    model, images = small_model(parts=4, layers=0, stride=16, depth=2).eval(), torch.randn(1, 3, 64, 32)
    images[:, :, 32:] += 20
    other = images.clone()
    other[:, :, 32:] += torch.randn(3, 32, 32)
    runtime = Runtime(model, torch.device("cpu"), precision)

    def class_token_moves():
        with torch.autocast("cpu", enabled=runtime.dtype == torch.bfloat16):
            return (model.backbone(images) - model.backbone(other))[0, 0].abs().max()

    assert class_token_moves() > 1e-3
    lower_half_hidden = torch.tensor([50.0] * 4 + [-50.0] * 4)[None, :, None]
    model.backbone.visibility.score.register_forward_hook(lambda _, __, out: lower_half_hidden.to(out))
    assert class_token_moves() < 1e-6


def test_attention_targets_follow_the_crop_and_the_occluder():
    hidden = torch.zeros(2, 64, 32)
    hidden[0, 48:] = 1
    targets = attention_targets(
        Targets(1 - hidden, torch.tensor([[0, 0, 1, 1], [0, 0, 0.5, 1]])), (4, 2), parts=4
    )
    assert targets.argmax(dim=-1)[:, ::2].tolist() == [[0, 1, 2, 4], [0, 0, 1, 1]]
    torch.testing.assert_close(targets.sum(dim=-1), torch.ones(2, 8))


def test_the_feature_is_one_vector_of_unit_parts_whatever_the_batch_or_size():
    model, images = small_model(parts=3, layers=1, loss="triplet"), torch.randn(4, 3, 96, 48)
    logits, feature = model(images)
    assert [x.shape for x in logits] == [(4, 5)] * 4 and feature.shape == (4, model.feature_dim)
    features = model.eval()(images)
    torch.testing.assert_close(features.view(4, 4, -1).norm(dim=-1), torch.ones(4, 4))
    torch.testing.assert_close(features[1:2], model(images[1:2]))


def test_a_parts_visible_share_counts_occluders_and_what_the_crop_leaves_out():
    visible = torch.ones(4, 64, 32)
    visible[1, 32:] = 0
    frames = torch.tensor([[0, 0, 1, 1], [0, 0, 1, 1], [0, 0, 0.5, 1], [0, 0.5, 1, 0.5]])
    expected = torch.tensor([[1, 1, 1, 1], [1, 1, 0, 0], [1, 1, 0, 0], [0.5] * 4])
    torch.testing.assert_close(visible_shares(Targets(visible, frames), 4), expected, rtol=0, atol=0.05)
