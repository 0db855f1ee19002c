import argparse
import collections.abc
import runpy
import sys
from types import SimpleNamespace

import pytest
import safetensors.torch
import timm
import torch

from tests.support import path_from_environment, results, saved, scoring, training
from torchreid_msga.checkpoint.starting_weights import read_starting_weights
from torchreid_msga.data.preprocessing import Preprocessing
from torchreid_msga.models import msga_vit_small
from torchreid_msga.models.backbone.pretrained import convolution_stem

FROZEN = ["train.lr", 0, "train.max_epoch", 1, "model.pretrained", True]


def person_vit(stem=False):
    weights = timm.create_model("test_vit", img_size=(256, 128), num_classes=0).state_dict()
    if stem:
        weights |= convolution_stem().state_dict(prefix="patch_embed.conv.")
        weights["patch_embed.proj.weight"] = torch.randn(64, 64, 8, 8) / 64
    return weights


def as_self_distillation_saves(weights):
    teacher = {f"module.backbone.{key}": value for key, value in weights.items()}
    return {
        "student": {key: torch.zeros_like(value) for key, value in teacher.items()},
        "teacher": teacher | {"module.head.mlp.0.weight": torch.ones(2, 2)},
        "args": argparse.Namespace(arch="vit_small"),
    }


@pytest.mark.parametrize(
    ("name", "stem", "save"),
    [
        (
            "checkpoint.pth",
            False,
            lambda weights, path: torch.save(as_self_distillation_saves(weights), path),
        ),
        ("ics.pth", True, torch.save),
        ("model.safetensors", False, safetensors.torch.save_file),
    ],
)
def test_a_run_starts_from_the_file_and_its_checkpoint_does_not_need_it(
    command, people, tmp_path, name, stem, save
):
    weights = person_vit(stem)
    save(weights, tmp_path / name)
    command(*training(people, "run", "msga.backbone_weights", name, *FROZEN)).succeeds()
    state = saved("run", 1)["state_dict"]
    assert torch.equal(state["backbone.blocks.5.attn.qkv.weight"], weights["blocks.5.attn.qkv.weight"])
    assert torch.equal(state["backbone.patch_embed.weight"], weights["patch_embed.proj.weight"])

    (tmp_path / name).unlink()
    command(*scoring(people, "run/model/model.pth.tar-1", "test.batch_size", 10)).succeeds()
    assert results() == results("run")
    command(*training(people, "run", "model.resume", "auto")).succeeds()


def test_a_file_that_does_not_fit_is_refused(command, people, trained_run):
    def start_from(path, *words):
        return command(*training(people, "run", "msga.backbone_weights", path, *words))

    weights = person_vit()
    del weights["blocks.3.mlp.fc1.bias"]
    torch.save(weights, "short.pth")
    start_from("short.pth").refuses("blocks.3.mlp.fc1.bias")
    start_from("nowhere.pth").refuses("nowhere.pth", "msga.backbone_weights")
    start_from(trained_run / "model" / "model.pth.tar-2").refuses("model.load_weights")
    start_from("short.pth", "model.name", "resnet18").refuses("for MSGA models")


@pytest.mark.parametrize("stem", [False, True])
def test_transreid_ssls_own_network_gives_the_same_feature(monkeypatch, tmp_path, stem):
    source = path_from_environment("MSGA_TRANSREID_SSL") / "transreid_pytorch/model/backbones/vit_pytorch.py"
    monkeypatch.setitem(sys.modules, "torch._six", SimpleNamespace(container_abcs=collections.abc))
    theirs = runpy.run_path(str(source))["vit_small_patch16_224_TransReID"](stem_conv=stem).eval()
    state = {key: value for key, value in theirs.state_dict().items() if not key.startswith("gem")}
    torch.save(as_self_distillation_saves(state), tmp_path / "vit.pth")
    ours = msga_vit_small(1, weights=read_starting_weights(tmp_path / "vit.pth"), stride=16).eval()
    pixels = torch.randint(256, (2, 3, 256, 128))
    expected = theirs(pixels / 127.5 - 1)
    torch.testing.assert_close(
        ours.forward_features(Preprocessing().normalize(pixels)), expected, rtol=1e-3, atol=1e-4
    )
