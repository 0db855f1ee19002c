import shutil
from pathlib import Path

from tests.support import ROOT, saved, training


def test_the_wheel_holds_every_file_and_its_recipes_run_outside_the_checkout(python, people, tmp_path):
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
    python("-m", "pip", "install", "--no-deps", "--no-compile", "--target", site, source).succeeds()
    assert files(site / "torchreid_msga") == expected

    words = training(
        people, "run", "--config-file", "market_to_occluded", "-t", "folder", "train.max_epoch", 1
    )
    python(site / "bin" / "torchreid-msga", *words, path=[site]).succeeds()
    assert saved(tmp_path / "run", 1)["config"]["train.lr"] == 0.00196
