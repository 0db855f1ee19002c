"""torchreid's main.py: our stand-in for it and, if MSGA_UPSTREAM is a checkout of deep-person-
reid, the real one.
"""

import shutil
from pathlib import Path

import pytest
import torch

from tests.support import assert_same_weights, path_from_environment, results, saved, scoring, training

RUN = ("-m", "torchreid_msga", "run")
WITHOUT_US = (  # runs a script, with only the module names that upstream's torchreid has
    "-c",
    """
import runpy, sys, torchreid
sys.modules |= {n.replace(".reid.", "."): m for n, m in sys.modules.items() if "torchreid.reid." in n}
del sys.argv[0]
sys.path.append(sys.argv[0].removesuffix("main.py"))
runpy.run_path(sys.argv[0], run_name="__main__")
""",
)


@pytest.fixture(params=["stand-in", "upstream"])
def checkout(request):
    """A folder that holds scripts/main.py. On the module path, upstream's also replaces PyPI's torchreid."""
    return (
        path_from_environment("MSGA_UPSTREAM")
        if request.param == "upstream"
        else Path(__file__).with_name("stand_in")
    )


def test_main_py_trains_and_tests_as_our_commands_do(python, checkout, people, tmp_path):
    script = checkout / "scripts/main.py"
    python("-m", "torchreid_msga", *training(people, "ours")).succeeds()
    python(*RUN, script, *training(people, "theirs")[1:]).succeeds()
    assert_same_weights(saved(tmp_path / "ours"), saved(tmp_path / "theirs"))

    words = scoring(people, "theirs/model/model.pth.tar-2", "test.evaluate", True, "data.save_dir", "tests/0")
    python(*RUN, script, *words[1:], path=[checkout]).succeeds()
    assert results(tmp_path / "tests/0") == results(tmp_path / "ours")
    printed = next(tmp_path.glob("tests/0/test.log*")).read_text()
    if (parser := checkout / "tools/parse_test_res.py").exists():
        printed = python(parser, "tests", path=[checkout]).succeeds().out
    assert f"mAP: {100 * results(tmp_path / 'ours')['folder']['mAP']:.1f}" in printed


@pytest.mark.parametrize("before", ["import sys\n", "def build_datamanager"])
def test_one_import_line_brings_recipes_keys_and_messages(python, checkout, people, tmp_path, before):
    script = shutil.copytree(checkout / "scripts", tmp_path / "scripts") / "main.py"
    script.write_text(script.read_text().replace(before, f"import torchreid_msga\n{before}", 1))
    start = [] if before.startswith("import") else WITHOUT_US
    out = (
        python(*start, script, *training(people, "run", "--config-file", "cpu")[1:-2], "train.optim", "adamw")
        .succeeds()
        .out
    )
    assert saved(tmp_path / "run")["config"]["train.optim"] == "adamw" and "** Results **" in out
    python(*start, script, "--config-file", "cpu", "msga.layer", 2).refuses("'msga.layers'")


def test_torchreids_own_model_trains_exactly_as_without_us(python, checkout, people, tmp_path):
    market = tmp_path / "market1501/Market-1501-v15.09.15"
    for ours, theirs in (
        ("train", "bounding_box_train"),
        ("query", "query"),
        ("gallery", "bounding_box_test"),
    ):
        shutil.copytree(people / ours, market / theirs)
    (tmp_path / "osnet.yaml").write_text(
        "model: {name: osnet_x0_25, pretrained: false}\ntrain: {optim: amsgrad}"
    )
    script, words = checkout / "scripts/main.py", ["--config-file", "osnet.yaml", "--root", "."]
    words += ["data.height", 64, "data.width", 32, "data.workers", 0, "test.ranks", [1]]
    words += ["train.batch_size", 8, "train.max_epoch", 1, "data.save_dir"]
    python(*WITHOUT_US, script, *words, "without", path=[checkout]).succeeds()
    python(*RUN, script, *words, "with", path=[checkout]).succeeds()
    without = torch.load(tmp_path / "without/model/model.pth.tar-1", weights_only=False)
    assert_same_weights(saved(tmp_path / "with", 1), without)
    python(*RUN, script, *words, "nan", "train.lr", 1e30, path=[checkout]).refuses("not finite")


def test_an_msga_model_trains_resumes_and_tests_on_video(python, people, tmp_path):
    script = Path(__file__).with_name("stand_in") / "scripts/main.py"
    video = ("data.sources", "clips", "data.type", "video", "video.seq_len", 2, "test.ranks", [1])
    words = training(people, "run", *video, "msga.layers", 1, "model.resume", "auto")[1:]
    python(*RUN, script, *words, "train.max_epoch", 1).succeeds()
    trained = python(*RUN, script, *words).succeeds().out
    assert "epoch: [2/2]" in trained and "epoch: [1/2]" not in trained
    assert saved(tmp_path / "run")["model"]["options"]["layers"] == 1
    tested = python(*RUN, script, *words, "test.evaluate", True).succeeds().out
    assert [line for line in tested.splitlines() if line.startswith("mAP")][-1] in trained


def test_run_refuses_another_script(command):
    Path("other.py").write_text("raise SystemExit(0)")
    command("run", "other.py").refuses("other.py", "main.py")
