import shutil
from pathlib import Path

from tests.drawn import draw_crops
from tests.support import ROOT, saved, training


def test_the_wheel_holds_every_file_and_runs_outside_the_checkout(python, people, tmp_path, monkeypatch):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("torchreid_msga", "configs"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "requirements.txt", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)

    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}

    expected = files(source / "torchreid_msga") | {
        Path("configs", name) for name in files(source / "configs")
    }
    python("-m", "pip", "wheel", "--no-deps", source).succeeds()
    (wheel,) = tmp_path.glob("*.whl")
    python("-m", "pip", "install", "--no-deps", "--no-compile", "--target", site, wheel).succeeds()
    assert files(site / "torchreid_msga") == expected and wheel.stat().st_size < 40e6

    monkeypatch.chdir(tmp_path)
    program = site / "bin" / "torchreid-msga"
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty-cache"))
    python(program, "index", "general", draw_crops(), path=[site]).succeeds()
    found = python(program, "search", "gallery.db", "crops/7-0.jpg", "--top", 4, path=[site]).succeeds()
    assert all(f"7-{shot}.jpg" in found.out for shot in range(4))

    words = training(
        people, "run", "--config-file", "market_to_occluded", "-t", "folder", "train.max_epoch", 1
    )
    python(program, *words, path=[site]).succeeds()
    assert saved(tmp_path / "run", 1)["config"]["train.lr"] == 0.00196
