"""The README's commands and code, as a newcomer would type them."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np

from tests.support import ROOT, results

README = (ROOT / "README.md").read_text(encoding="utf-8")
QUICKLY = ["model.pretrained", "False", "msga.backbone", "test_vit", "msga.depth", 0]


def block(language, heading):
    return re.search(rf"## {heading}\n.*?```{language}\n(.*?)```", README, re.DOTALL)[1]


def test_from_ones_own_folder_to_a_search_an_export_and_a_tracker(command, people):
    for image in sorted(people.glob("*/*.jpg")):
        Path("people", f"person {image.name[:4]}").mkdir(parents=True, exist_ok=True)
        shutil.copy(image, Path("people", f"person {image.name[:4]}", image.name[5:]))
    shutil.copy(image, "query.jpg")

    printed = {}
    for line in block("bash", "Your own images").splitlines():
        program, name, *words = shlex.split(line, comments=True)
        assert program == "torchreid-msga"
        printed[name] = command(name, *words, *QUICKLY * (name == "train")).succeeds().out
    assert list(printed) == ["data", "train", "index", "search", "export"]
    assert image.name[5:] in printed["search"] and Path("matches.png").exists() and Path("msga.onnx").exists()

    names = {"frame": np.zeros((480, 640, 3), "uint8"), "boxes": [[10, 20, 90, 200]]}
    exec(block("python", "Your own images"), names)
    assert names["features"].shape == (1, 5 * 64)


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
