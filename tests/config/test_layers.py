from dataclasses import fields

import pytest
import yaml

from tests.support import ROOT, path_from_environment
from torchreid_msga.config import DEFAULTS, Overrides, Rule, flatten, keys_with, recipes
from torchreid_msga.experiment import resolve
from torchreid_msga.models import HEADS
from torchreid_msga.models.backbone import BackboneOptions
from torchreid_msga.models.graph import GraphOptions


def settings(*args, **flags):
    return resolve(Overrides(*map(str, args), **flags).settings(DEFAULTS))[0]


@pytest.mark.parametrize(
    ("recipe", "stride", "sources", "targets"),
    [
        ("occluded_duke", 11, ["occluded_duke"], ["occluded_duke"]),
        ("market_to_occluded", 12, ["market1501"], ["occluded_reid", "partial_reid"]),
    ],
)
def test_the_papers_recipes_hold_its_values(recipe, stride, sources, targets):
    expected = {"model.name": "msga_vit_base", "msga.stride": stride, "msga.layers": 3, "msga.heads": 8}
    expected |= {
        "train.batch_size": 128,
        "sampler.num_instances": 4,
        "train.lr": 0.00196,
        "data.validation": 0.1,
    }
    expected |= {"data.sources": sources, "data.targets": targets, "train.lr_scheduler": "warmup_cosine"}
    assert expected.items() <= settings(recipe).items()


def test_every_shipped_recipe_resolves():
    assert set(recipes()) == {path.stem for path in (ROOT / "configs").iterdir()}
    assert all(settings(recipe)["model.name"].startswith("msga_") for recipe in recipes())


def test_a_model_name_alone_gives_the_method_and_leaves_other_models_alone():
    msga, stock = (settings(words=["model.name", name]) for name in ("msga_vit_base", "resnet50"))
    assert (msga["sampler.train_sampler"], msga["loss.triplet.weight_x"]) == ("AugmentationTripletSampler", 1)
    assert stock == DEFAULTS


def test_words_beat_flags_and_flags_beat_the_file():
    assert settings("cpu", sources=["folder"])["data.targets"] == ["folder"]
    config = settings("market_to_occluded", root="a", targets=["market1501"], words=["data.root", "2024"])
    assert (config["data.root"], config["data.targets"]) == ("2024", ["market1501"])


def test_a_config_file_as_windows_saves_it(tmp_path):
    (tmp_path / "mine.yaml").write_text("_BASE_: cpu\r\ntrain:\r\n  lr: 1e-3\r\n  gamma: 1\r\n", "utf-8-sig")
    assert settings(tmp_path / "mine.yaml") == settings("cpu") | {"train.lr": 0.001, "train.gamma": 1.0}


def test_upstreams_defaults_and_configs_mean_the_same_here():
    upstream, names = path_from_environment("MSGA_UPSTREAM"), {}
    exec((upstream / "scripts/default_config.py").read_text(), names)
    assert flatten(names["get_default_config"]()).items() <= DEFAULTS.items()
    for path in (upstream / "configs").glob("*.yaml"):
        assert flatten(yaml.safe_load(path.read_text())).items() <= settings(path).items()


def test_a_model_name_alone_gives_the_papers_recipe():
    alone, recipe = settings(words=["model.name", "msga_vit_base"]), settings("occluded_duke")
    assert all(alone[key] == recipe[key] for key in alone if key.startswith(("train.", "loss.", "sampler.")))
    assert settings(words=["model.name", "msga_vit_base", "train.optim", "adam"])["train.lr"] == 0.0003


def test_the_models_own_defaults_are_the_schemas():
    """The models' folder stands alone, so it cannot read them there."""
    own = {
        field.name: field.default
        for kind in (BackboneOptions, GraphOptions, *HEADS.values())
        for field in fields(kind)
    }
    keys = {key.removeprefix("msga.") for key in keys_with(Rule.OPTION, Rule.FIXED)} - {"backbone", "head"}
    assert {key: own[key] for key in keys} == {key: DEFAULTS[f"msga.{key}"] for key in keys}


def test_own_sets_add_up_over_files_and_flags(tmp_path):
    (tmp_path / "base.yaml").write_text("data: {sets: {a: {path: x, pattern: '{identity}.png'}}}")
    (tmp_path / "mine.yaml").write_text("_BASE_: base.yaml\ndata: {sets: {c: z}}")
    config = settings(tmp_path / "mine.yaml", sources=["a", "b=y.csv", "train.lr", "1"])
    assert config["data.sets"] == {"a": {"path": "x", "pattern": "{identity}.png"}, "b": "y.csv", "c": "z"}
    assert config["data.targets"] == ["a", "b"] and config["train.lr"] == 1
