"""Training steps on fake CUDA tensors.

They have shapes but no values, so reading one, or meeting a CPU tensor, raises.
"""

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch._subclasses.fake_tensor import unset_fake_temporarily

from tests.support import Operations, small_model
from torchreid_msga import UserError
from torchreid_msga.checkpoint import build_model
from torchreid_msga.config import Overrides, Rule, keys_with
from torchreid_msga.engine.memory import needs_checkpointing, step_bytes
from torchreid_msga.engine.optimizer import build_optimizer
from torchreid_msga.experiment import resolve
from torchreid_msga.models.backbone.blocks import attend_unfused, attend_without_mask
from torchreid_msga.runtime import Runtime, pick_device

CUDA, GIB = torch.device("cuda:0"), 2**30


@pytest.fixture
def card(monkeypatch):
    """An Ampere card with 24 GiB free, whose facts a test may change."""
    facts = {"get_device_capability": (8, 0), "mem_get_info": (24 * GIB, 24 * GIB), "is_bf16_supported": True}
    facts |= {"get_device_name": "Tesla V100", "get_arch_list": ["sm_75", "sm_90", "sm_100a", "compute_120"]}
    for name in facts:
        monkeypatch.setattr(torch.cuda, name, lambda *_, name=name, **__: facts[name])
    return facts


@pytest.fixture
def on_card(card, monkeypatch):
    """Builds a recipe's runtime there.

    Autograd's backward pass needs a real card, so test_gpu_path.py runs that.
    """

    def build(recipe):
        config, _ = resolve(Overrides(recipe).settings())
        options = {key.removeprefix("msga."): config[key] for key in keys_with(Rule.OPTION, Rule.FIXED)}
        size = config["data.height"], config["data.width"]
        with unset_fake_temporarily(), torch.device("meta"):
            model = build_model(config["model.name"], 700, loss="triplet", image_size=size, **options)
        for module in model.modules():
            for table in (module._parameters, module._buffers):
                table |= {
                    key: torch.empty(t.shape, dtype=t.dtype, device=CUDA, requires_grad=t.requires_grad)
                    for key, t in table.items()
                    if t is not None
                }
        model.to = lambda _: model
        runtime = Runtime(model, CUDA, compile=False)
        with monkeypatch.context() as patch:
            patch.setattr(torch.cuda, "is_available", lambda: True)
            autocast = runtime.autocast()
        runtime.autocast = lambda: autocast
        return runtime, size

    with FakeTensorMode(allow_non_fake_inputs=True):
        yield build


def test_checkpointing_comes_on_where_the_papers_batch_would_not_fit(on_card, card):
    runtime, size = on_card("occluded_duke")
    assert 24 * GIB < step_bytes(runtime, 384, size) < 56 * GIB and needs_checkpointing(runtime, 384, size)
    card["mem_get_info"] = 80 * GIB, 80 * GIB
    assert not needs_checkpointing(runtime, 384, size)
    runtime.model.set_grad_checkpointing()
    assert step_bytes(runtime, 384, size) < 8 * GIB


def test_the_part_model_gives_attention_no_mask_and_keeps_little(on_card, monkeypatch):
    runtime, size = on_card("market_best")
    attend, masks = torch.nn.functional.scaled_dot_product_attention, []

    def recorded(q, k, v, **options):
        masks.append(options.get("attn_mask"))
        assert q.shape == k.shape == v.shape and q.shape[-1] % 8 == 0
        return attend(q, k, v, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", recorded)
    with Operations() as operations:
        runtime.forward(torch.zeros(8, 3, *size, device=CUDA))
    assert masks == [None] * 11 and operations.counts.total() < 800
    assert step_bytes(runtime, 128, size) < 12 * GIB


def test_muon_takes_few_operations_and_reads_no_overflow_flag(on_card):
    model = on_card("market_best")[0].network
    optimizer = build_optimizer(model, "muon", layer_decay=0.8)
    optimizer.param_groups[:] = [group for group in optimizer.param_groups if group["orthogonal"]]
    for parameter in model.parameters():
        parameter.grad = torch.empty_like(parameter)
    optimizer.grad_scale, optimizer.found_inf = torch.ones(2, device=CUDA).unbind()
    optimizer.step()
    with Operations() as operations:
        optimizer.step()
    assert optimizer._step_supports_amp_scaling and 50 < operations.counts.total() < 200


@pytest.mark.parametrize("attend", [attend_without_mask, attend_unfused])
def test_each_form_of_attention_is_timms_with_a_mask(attend):
    attention = small_model().backbone.blocks[0].attn
    tokens, bias = torch.randn(3, 9, 64), -5 * torch.rand(3, 1, 1, 9)
    bias[0, ..., 4] = -1e9
    torch.testing.assert_close(attend(attention, tokens, bias), attention(tokens, attn_mask=bias))


def test_a_card_without_kernels_is_refused_with_a_wheel_that_has_them(card, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert pick_device().type == "cuda"
    card["get_device_capability"] = 7, 0
    with pytest.raises(UserError, match=r"V100.*whl/cu126"):
        pick_device()
