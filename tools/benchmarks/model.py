"""The graph layers, the whole model and the training step, at ViT-B's size."""

from functools import partial
from importlib.util import find_spec

import timm
import torch
from torch import Tensor

from torchreid_msga.models import msga_vit_base
from torchreid_msga.models.graph import GraphLayers, GraphOptions
from torchreid_msga.runtime import Runtime, compile_or_eager

from . import Counted, Options, Row, Skip, _runs

ON_CPU = 8  # images at a time; the edge list keeps over 400 MB for each


def check_scatter(aggregation: str) -> None:
    if aggregation == "scatter" and find_spec("torch_scatter") is None:
        raise Skip("needs `pip install --no-build-isolation torch-scatter`")


def graph_layers(options: Options, aggregation: str) -> Counted:
    """Random tokens: about half of all pairs are edges, a little fewer than among a trained ViT's."""
    check_scatter(aggregation)
    layers = GraphLayers(768, GraphOptions(aggregation=aggregation))
    for parameter in layers.parameters():
        torch.nn.init.normal_(parameter, std=0.02)
    tokens = torch.randn(ON_CPU, 20 if options.quick else 211, 768) + torch.randn(768)
    layers, tokens = layers.to(options.device), tokens.to(options.device).requires_grad_()

    def work() -> Tensor:
        feature = layers(tokens)
        feature.square().sum().backward()
        return feature

    kept: dict[int, int] = {}

    def count(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        work()
    for parameter in layers.parameters():
        kept.pop(parameter.untyped_storage().data_ptr(), None)
    return Counted(work, ON_CPU, {"kept_mb_per_image": sum(kept.values()) / ON_CPU / 1e6})


def inference(options: Options, bare: bool) -> Counted:
    """Both sides run in the same precision, and both are compiled on a GPU."""
    device, size = torch.device(options.device), _runs.sizes(options)[2]
    model = msga_vit_base(751, pretrained=False, image_size=size)
    runtime = Runtime(model.eval(), device)
    if bare:
        rows, columns = model.backbone.grid
        size = 16 * rows, 16 * columns
        vit = timm.create_model("vit_base_patch16_224", img_size=size, num_classes=0).eval().to(device)
        runtime = Runtime(vit, device, "fp32" if device.type == "cpu" else "bf16")
        if device.type == "cuda":
            vit.forward = compile_or_eager(vit.forward)  # type: ignore[method-assign]
    images = torch.randn(ON_CPU if device.type == "cpu" else _runs.sizes(options)[0], 3, *size, device=device)
    return Counted(partial(runtime.embed, images), len(images)).warmed_up()


def training_step(options: Options, aggregation: str) -> Counted:
    check_scatter(aggregation)
    small = {"train.batch_size": 4, "sampler.num_instances": 2, "train.compile": "false"}
    return _runs.training(options, {"msga.aggregation": aggregation, **small}, loading=False)


def paper_memory(options: Options, checkpointing: bool) -> Counted:
    """The whole batch of 128 x 3 images on a GPU, and 8 x 3 on a CPU; eager, which is the upper bound."""
    settings = {"msga.stride": 11, "train.grad_checkpointing": checkpointing, "train.compile": "false"}
    if options.device != "cpu":
        settings["train.batch_size"] = 128
    return _runs.training(options, settings, loading=False)


ROWS = [
    Row(
        "graph",
        "the torch-scatter edge list, forward and backward",
        "25x, in 1/20 of the memory",
        partial(graph_layers, aggregation="dense"),
        partial(graph_layers, aggregation="scatter"),
        tolerance=1e-3,
    ),
    Row(
        "model",
        "bare timm ViT-B over as many tokens",
        "at most 1.08 of its time (0.926x)",
        partial(inference, bare=False),
        partial(inference, bare=True),
        tolerance=None,
    ),
    Row(
        "step",
        "the same model's training step on the edge list",
        "2.5x on a CPU",
        partial(training_step, aggregation="dense"),
        partial(training_step, aggregation="scatter"),
        tolerance=None,
    ),
    Row(
        "checkpointing",
        "the paper's recipe without gradient checkpointing",
        "under 16 GB on a GPU",
        partial(paper_memory, checkpointing=True),
        partial(paper_memory, checkpointing=False),
        tolerance=None,
    ),
]
