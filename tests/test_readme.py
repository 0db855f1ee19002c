"""The README's commands and code, as a newcomer would type them."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from tests.drawn import draw_crops, draw_scene, mended, shot
from tests.support import ROOT, results

README = (ROOT / "README.md").read_text(encoding="utf-8")
QUICKLY = ["model.pretrained", "False", "msga.backbone", "test_vit", "msga.depth", 0]


def block(language, heading):
    return re.search(rf"## {heading}\n.*?```{language}\n(.*?)```", README, re.DOTALL)[1]


def run_commands(command, heading):
    """What each of that section's commands prints."""
    printed = {}
    for line in block("bash", heading).splitlines():
        program, name, *words = shlex.split(line, comments=True)
        assert program == "torchreid-msga"
        printed[name] = command(name, *words).succeeds().out
    return printed


def test_with_no_training_to_a_search_linked_tracks_and_a_trackers_features(command):
    draw_crops()
    rows = draw_scene("general", "video.mp4", "mp4v")
    Image.fromarray(shot(4, np.random.default_rng(1))).save("query.jpg")

    printed = run_commands(command, "With no training")
    assert set(re.findall(r"(\d)-\d\.jpg", printed["search"])) == {"4"} and Path("matches.png").exists()
    assert Path("linked.txt").read_text().splitlines() == list(map(mended, rows))

    names = {"frame": np.array(Image.open("frames/1.jpg")), "boxes": [[10, 8, 74, 136], [110, 8, 174, 136]]}
    exec(block("python", "With no training"), names)
    assert names["features"].shape == (2, 1920) and names["visibility"].min() > 0.7


def test_from_a_folder_of_ten_people_to_a_fine_tuned_model(command, people):
    for image in people.glob("*/*.jpg"):
        if int(image.name[:4]) <= 10:
            Path("people", f"person {image.name[:4]}").mkdir(parents=True, exist_ok=True)
            shutil.copy(image, Path("people", f"person {image.name[:4]}", image.name[5:]))

    printed = run_commands(command, "Your own images")
    assert list(printed) == ["data", "train", "index", "export"]
    assert "Before and after training" in printed["train"] and "40 new" in printed["index"]
    assert Path("msga.onnx").exists()


def test_the_demo_learns_says_that_it_is_synthetic_and_ends_with_the_report(command):
    out = (
        command("demo", *QUICKLY, "data.height", 64, "data.width", 32, "train.base_lr_mult", 0.25)
        .succeeds()
        .out
    )
    before, after = (
        float(re.search(rf"{when} training +mAP +([\d.]+)%", out)[1]) for when in ("before", "after")
    )
    assert after > 2 * before and after == round(100 * results("msga-demo/run-1")["folder"]["mAP"], 1)
    assert "Synthetic scores" in out and "synthetic" in Path("msga-demo/run-1/report.html").read_text("utf-8")
    assert Path("msga-demo/run-1/ranked-folder.png").exists()


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
