import json
import shutil
from pathlib import Path

import pytest
import torch

from tests.support import results, scoring, small_model
from torchreid_msga.checkpoint import build_model, describe, save_file
from torchreid_msga.data.preprocessing import Preprocessing


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    path = tmp_path_factory.mktemp("ours") / "_$\\oops{$ <b>.pth"
    save_file(describe(small_model(), Preprocessing(64, 32)), path)
    return path


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    path = tmp_path_factory.mktemp("theirs") / "osnet.pth"
    torch.save(build_model("osnet_x0_25", 3).network.state_dict(), path)
    return path


@pytest.fixture
def image(people):
    return min(people.glob("query/*"))


def test_explain_writes_a_page_and_a_picture_for_each_image(command, ours, image):
    Path("more").mkdir()
    shutil.copy(image, "more")
    command("explain", ours, image, "more").succeeds()
    names = {"explain.html", f"{image.stem}-explained.png", f"{image.stem}-2-explained.png"}
    assert {path.name for path in Path("explain").iterdir()} == names
    text = Path("explain/explain.html").read_text(encoding="utf-8")
    assert "neighbours\nlayer 3" in text and "&lt;b&gt;.pth" in text

    command("explain", ours, image, "--patch", 4, 0, "--output", "foot").succeeds()
    chest, foot = (Path(folder, f"{image.stem}-explained.png").read_bytes() for folder in ("explain", "foot"))
    assert chest != foot


def test_explain_takes_torchreids_models_by_name(command, theirs, image):
    command("explain", theirs, image).refuses(theirs, "name")
    command("explain", theirs, image, "--model", "osnet_x0_25", "--patch", 0, 0).refuses("no graph layers")
    command("explain", theirs, image, "--model", "osnet_x0_25", "--device", "cpu").succeeds()
    text = Path("explain/explain.html").read_text(encoding="utf-8")
    assert "heat map" in text and "eighbours" not in text


def test_explain_refuses_bad_input_before_it_writes(command, ours, image):
    Path("empty").mkdir()
    command("explain", ours, image, "--patch", 5, 0).refuses("row from 0 to 4", "column from 0 to 1")
    command("explain", ours, image, "--patch", 0, -1).refuses("no patch 0 -1")
    command("explain", ours, image, "gone.jpg").refuses("gone.jpg")
    command("explain", ours, "empty").refuses("empty holds no")
    command("explain", "gone.pth", image).refuses("gone.pth")
    assert not Path("explain").exists()


def test_occlusion_puts_checkpoints_side_by_side(command, ours, theirs, trained_run, people):
    trained = trained_run / "model/model.pth.tar-2"
    words = ["-t", "folder", "--root", people, "--model", "osnet_x0_25"]
    command("occlusion", ours, theirs, trained, *words).succeeds()
    numbers = json.loads(Path("occlusion/occlusion.json").read_text())
    assert list(numbers["mAP"]) == [str(ours), str(theirs), str(trained)] and numbers["queries"] == 6
    for curves in numbers["mAP"].values():
        assert {name: len(values) for name, values in curves.items()} == {"top": 5, "bottom": 5, "side": 5}
    assert Path("occlusion/occlusion.png").is_file()
    assert "&lt;b&gt;.pth" in Path("occlusion/occlusion.html").read_text(encoding="utf-8")

    command(*scoring(people, trained, "test.dist_metric", "cosine")).succeeds()
    assert numbers["mAP"][str(trained)]["top"][0] == pytest.approx(results()["folder"]["mAP"])


def test_occlusion_refuses_bad_input(command, ours, theirs, people):
    data = ["-t", "folder", "--root", people]
    command("occlusion", ours, *data, "--queries", 0).refuses("--queries")
    command("occlusion", ours, theirs, *data).refuses(theirs, "name")
    command("occlusion", ours, theirs, *data, "--model", "a", "b", "c").refuses("--model has 3 names")
    command("occlusion", ours, "-t", "market1051").refuses("market1501")
    assert not list(Path().glob("occlusion/*"))
