"""What many tests share: a very small MSGA model and the words that train it."""

import json
import os
from collections import Counter
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from torchreid_msga.models import msga_vit_tiny

ROOT = Path(__file__).parent.parent
SMALL = {
    "model.name": "msga_vit_tiny",
    "model.pretrained": False,
    "msga.backbone": "test_vit",
    "msga.depth": 0,
    "msga.stride": 16,
    "data.height": 64,
    "data.width": 32,
    "data.workers": 0,
    "train.optim": "adam",
    "train.batch_size": 8,
    "train.max_epoch": 2,
    "train.print_freq": 2,
    "test.batch_size": 10,
}


def keys(settings):
    return [str(word) for pair in settings.items() for word in pair]


def training(root, save_dir="run", *words):
    """The command that trains the small model on the `folder` at `root`. Later words override."""
    settings = dict(SMALL)
    if "--config-file" in words:
        del settings["train.optim"]
    if "model.name" in words and not words[words.index("model.name") + 1].startswith("msga"):
        settings = {key: value for key, value in settings.items() if not key.startswith("msga.")}
    source = () if "-s" in words else ("-s", "folder")
    return ["train", "--root", root, *source, *keys(settings), "data.save_dir", save_dir, *words]


def scoring(root, checkpoint, *words):
    return [
        "test",
        "--root",
        root,
        "-t",
        "folder",
        "model.load_weights",
        checkpoint,
        "data.workers",
        0,
        *words,
    ]


def saved(save_dir, epoch=2):
    name = "model-best.pth.tar" if epoch == "best" else f"model.pth.tar-{epoch}"
    return torch.load(Path(save_dir, "model", name), weights_only=True)


def results(save_dir="log"):
    return json.loads(Path(save_dir, "results.json").read_text())


def assert_same_weights(first, second, **tolerance):
    torch.testing.assert_close(
        first["state_dict"], second["state_dict"], **{"rtol": 0, "atol": 0} | tolerance
    )


def small_model(num_classes=5, seed=0, **options):
    """With random values where training starts from zeros, so that every part affects the output."""
    torch.manual_seed(seed)
    options = {"backbone": "test_vit", "image_size": (64, 32), "stride": 12, **options}
    model = msga_vit_tiny(num_classes, pretrained=False, **options)
    for parameter in model.parameters():
        if not parameter.any():
            torch.nn.init.normal_(parameter, std=0.1)
    return model


def path_from_environment(name):
    if name not in os.environ:
        pytest.skip(f"{name} is not set")
    return Path(os.environ[name])


class Operations(TorchDispatchMode):
    """Counts the operators that would launch a kernel."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "aten" and not operator.is_view:
            self.counts[str(operator)] += 1
        return operator(*args, **kwargs or {})
