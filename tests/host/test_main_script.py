"""Upstream's unmodified scripts. MSGA_UPSTREAM is a checkout of deep-person-reid."""

import shutil
from pathlib import Path

import pytest
import torch

from tests.support import assert_same_weights, path_from_environment, results, saved, scoring, training

RUN = ("-m", "torchreid_msga", "run")


@pytest.fixture
def upstream():
    return path_from_environment("MSGA_UPSTREAM")


@pytest.mark.parametrize("distribution", ["installed", "checkout"])
def test_main_py_trains_and_tests_as_our_commands_do(python, upstream, people, tmp_path, distribution):
    path, script = [upstream] * (distribution == "checkout"), upstream / "scripts/main.py"
    python("-m", "torchreid_msga", *training(people, "ours")).succeeds()
    python(*RUN, script, *training(people, "theirs")[1:], path=path).succeeds()
    assert_same_weights(saved(tmp_path / "ours"), saved(tmp_path / "theirs"))

    words = scoring(people, "theirs/model/model.pth.tar-2", "test.evaluate", True, "data.save_dir", "tests/0")
    python(*RUN, script, *words[1:], path=path).succeeds()
    assert results(tmp_path / "tests/0") == results(tmp_path / "ours")
    parsed = python(upstream / "tools/parse_test_res.py", "tests", path=[upstream]).succeeds().out
    assert f"mAP: {100 * results(tmp_path / 'ours')['folder']['mAP']:.1f}" in parsed


@pytest.mark.parametrize("before", ["import sys\n", "def build_datamanager"])
def test_one_import_line_brings_recipes_keys_and_messages(python, upstream, people, tmp_path, before):
    script = shutil.copytree(upstream / "scripts", tmp_path / "scripts") / "main.py"
    script.write_text(script.read_text().replace(before, f"import torchreid_msga\n{before}", 1))
    path = [] if before.startswith("import") else [upstream]
    python(script, "--config-file", "cpu", *training(people)[1:], path=path).succeeds()
    assert saved(tmp_path / "run")["config"]["train.optim"] == "adamw"
    python(script, "msga.layer", 2, path=path).refuses("'msga.layers'")


def test_torchreids_own_model_trains_exactly_as_without_us(python, upstream, people, tmp_path):
    market = tmp_path / "market1501/Market-1501-v15.09.15"
    for ours, theirs in (
        ("train", "bounding_box_train"),
        ("query", "query"),
        ("gallery", "bounding_box_test"),
    ):
        shutil.copytree(people / ours, market / theirs)
    script = upstream / "scripts/main.py"
    words = ["--config-file", upstream / "configs/im_osnet_x0_25_softmax_256x128_amsgrad.yaml", "--root", "."]
    words += "model.pretrained False data.height 64 data.width 32 data.workers 0 test.ranks [1]".split()  # noqa: SIM905
    words += ["train.batch_size", 8, "train.max_epoch", 1, "train.fixbase_epoch", 0, "data.save_dir"]
    python(script, *words, "without", path=[upstream]).succeeds()
    python(*RUN, script, *words, "with", path=[upstream]).succeeds()
    without = torch.load(tmp_path / "without/model/model.pth.tar-1", weights_only=False)
    assert_same_weights(saved(tmp_path / "with", 1), without)
    python(*RUN, script, *words, "nan", "train.lr", 1e30, path=[upstream]).refuses("not finite")


def test_run_refuses_another_script(command):
    Path("other.py").write_text("raise SystemExit(0)")
    command("run", "other.py").refuses("other.py", "main.py")
