"""What a GPU runs, guarded on any machine."""

import shutil

import pytest
import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.utils import counters

from tests.support import Operations, small_model
from torchreid_msga import MSGADataManager
from torchreid_msga.data.loaders import DeviceLoader
from torchreid_msga.data.transforms.standard import TRANSFORMS
from torchreid_msga.engine.losses import Objective
from torchreid_msga.engine.optimizer import build_optimizer
from torchreid_msga.engine.step import Step
from torchreid_msga.runtime import Runtime, compile_or_eager

CPU, COMPILE = torch.device("cpu"), torch.compile


@pytest.fixture
def backend(monkeypatch):
    """Chooses what `torch.compile` generates code with."""
    torch._dynamo.reset()
    counters.clear()
    return lambda name: monkeypatch.setattr(torch, "compile", lambda f, **kw: COMPILE(f, backend=name, **kw))


@pytest.mark.parametrize(
    ("checkpointing", "precision", "options"),
    [(False, "fp32", {}), (True, "bf16", {}), (False, "bf16", {"layers": 0, "parts": 4})],
)
def test_forward_and_backward_compile_as_one_graph(backend, caplog, checkpointing, precision, options):
    backend("aot_eager")

    def gradients(compile):
        model = small_model(**{"num_cameras": 2, "layers": 2} | options)
        model.set_grad_checkpointing(checkpointing)
        inputs = (
            torch.randn(4, 3, 64, 32),
            torch.tensor([0, 1, -1, 0]),
            torch.rand(4, model.backbone.num_draws),
        )
        logits = Runtime(model, CPU, precision, compile).forward(*inputs).logits
        torch.stack(logits).float().square().sum().backward()
        return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])

    assert torch.cosine_similarity(gradients(True), gradients(False), dim=0) > 0.999
    assert counters["stats"]["unique_graphs"] == 1 and "eagerly" not in caplog.text


def test_the_last_batch_of_a_test_set_does_not_recompile(backend, people):
    backend("eager")
    data = MSGADataManager(
        str(people), "folder", None, 64, 32, test_only=True, batch_size_test=5, workers=0, use_gpu=False
    )
    model, loader = small_model(), data.test_loader["folder"]["gallery"]
    compiled = Runtime(model, CPU, compile=True).extract(loader)
    assert len(compiled[-1]) < 5 and counters["stats"]["unique_graphs"] == 1
    torch.testing.assert_close(compiled, Runtime(model, CPU).extract(loader), rtol=1e-4, atol=1e-4)


def test_where_compiling_fails_it_runs_eagerly_and_says_so(backend, caplog):
    def no_compiler(graph, inputs):
        raise RuntimeError("no working compiler")

    backend(no_compiler)
    model, images = small_model().eval(), torch.randn(2, 3, 64, 32)
    assert torch.equal(Runtime(model, CPU, compile=True).embed(images), model(images))
    assert "runs eagerly" in caplog.text


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_features_are_close_and_come_back_in_fp32(precision):
    model, images = small_model().eval(), torch.randn(4, 3, 64, 32)
    features = Runtime(model, CPU, precision).embed(images)
    assert features.dtype == torch.float32 and not torch.equal(features, model(images))
    assert torch.cosine_similarity(features, model(images)).min() > 0.995


@pytest.mark.parametrize(
    ("precision", "instructions", "dtype"),
    [("fastest", True, torch.bfloat16), ("fastest", False, torch.float32), ("auto", True, torch.float32)],
)
def test_a_cpu_uses_bf16_only_if_asked_and_able(monkeypatch, precision, instructions, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": instructions})
    model, images = small_model().eval(), torch.randn(4, 3, 64, 32)
    exact, runtime = model(images), Runtime(model, CPU, precision)
    assert runtime.dtype == dtype
    assert torch.cosine_similarity(runtime.embed(images), exact).min() > 0.995


@pytest.mark.parametrize("best", [False, True])
def test_a_step_on_the_meta_device_meets_no_cpu_tensor_and_reads_no_value(people, best):
    """A meta tensor has no values, so anything that would make the host wait for a GPU raises here."""
    data = MSGADataManager(
        str(people), "folder", None, 64, 32, TRANSFORMS, batch_size_train=8, workers=0, occluded=best
    )
    data.train_loader.device = meta = torch.device("meta")
    model = small_model(data.num_train_pids, loss="triplet", num_cameras=2, parts=4 * best)
    step = Step(
        Runtime(model, meta), build_optimizer(model, "muon" if best else "sgd"), Objective(contrastive=best)
    )
    with Operations() as operations:
        step(next(iter(data.train_loader)), views=3)
    assert operations.counts.total() < (3500 if best else 1800)
    assert all(value.is_meta for value in step.pending[0].values())
    assert all(parameter.grad.is_meta for parameter in model.parameters())


def test_a_failure_to_compile_the_backward_pass_is_caught_too(backend, caplog):
    def no_compiler(graph, inputs):
        raise RuntimeError("no working compiler")

    backend(aot_autograd(fw_compiler=lambda graph, _: make_boxed_func(graph), bw_compiler=no_compiler))
    model = small_model(depth=1, layers=0)
    Runtime(model, CPU, compile=True).forward(torch.randn(2, 3, 64, 32)).logits[0].sum().backward()
    assert "runs eagerly" in caplog.text and model.backbone.pos_embed.grad is not None


def test_each_of_many_runs_in_one_process_compiles(backend, caplog):
    backend("eager")
    for width in range(1, 12):
        compile_or_eager(torch.nn.Linear(width, 1))(torch.ones(width))
    assert counters["stats"]["unique_graphs"] == 11 and "eagerly" not in caplog.text


@pytest.mark.skipif(not shutil.which("g++"), reason="Inductor needs a C++ compiler")
def test_inductor_compiles_the_part_model(backend, caplog):
    model = small_model(depth=1, layers=0, parts=2, part_visibility=True, drop_path=0.0)
    images = torch.randn(4, 3, 64, 32)
    compiled, eager = (Runtime(model, CPU, compile=on).forward(images) for on in (True, False))
    torch.testing.assert_close(compiled.embedding, eager.embedding, rtol=1e-3, atol=1e-4)
    compiled.logits[0].sum().backward()
    assert counters["stats"]["unique_graphs"] == 1 and "eagerly" not in caplog.text


def test_workers_follow_the_device():
    loaders = (DeviceLoader([], torch.device(device), workers=-1).loader for device in ("cpu", "meta"))
    assert [loader.num_workers > 0 for loader in loaders] == [False, True]
