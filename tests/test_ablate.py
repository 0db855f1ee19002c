import runpy
import shutil
import statistics
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import ROOT, SMALL, keys, results, saved
from torchreid_msga.config import DEFAULTS, recipes

GRID = "seeds: [1, 2]\nrows:\n  no graph: {msga.layers: 0}\n  graph: {msga: {layers: 1}}\n"


@pytest.fixture
def ablate(people, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(grid, *words):
        Path("grid.yaml").write_text(grid)
        flags = ["grid.yaml", "--output", "out", "--root", str(people), "-s", "folder"]
        monkeypatch.setattr(sys, "argv", ["ablate", *flags, *keys(SMALL | {"train.max_epoch": 1}), *words])
        runpy.run_path(str(ROOT / "tools" / "ablate.py"), run_name="__main__")
        return Path("out/table.md").read_text(encoding="utf-8")

    return run


def test_a_grid_is_trained_tabled_and_resumed(ablate):
    row = ablate(GRID).splitlines()[2]
    scores = [100 * results(f"out/no_graph/seed-{seed}")["folder"]["mAP"] for seed in (1, 2)]
    assert row.startswith("| no graph | 2 |")
    assert f"| {statistics.mean(scores):.1f} ± {statistics.stdev(scores):.1f} |" in row
    config = saved("out/graph/seed-2", 1)["config"]
    assert (config["msga.layers"], config["train.seed"]) == (1, 2)

    shutil.rmtree("out/graph/seed-2")
    assert ablate(GRID).splitlines()[2] == row
    assert Path("out/graph/seed-2/results.json").exists()
    assert len(list(Path("out/graph/seed-1").glob("train.log*"))) == 1
    with pytest.raises(SystemExit, match=r"another train\.lr"):
        ablate(GRID, "train.lr", "0.1")


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        (GRID + "  last: {msga.layer: 2}", "msga.layers"),
        ("rows: [a]", "needs `rows`"),
        (GRID + "seed: 1", "seed"),
    ],
)
def test_a_bad_grid_is_refused_before_any_training(ablate, grid, message):
    with pytest.raises(SystemExit, match=message):
        ablate(grid)
    assert not Path("out").exists()


@pytest.mark.parametrize("path", sorted(ROOT.glob("tools/grids/*.yaml")), ids=lambda path: path.stem)
def test_the_shipped_grids_name_real_keys_and_recipes(path):
    grid = yaml.safe_load(path.read_bytes())
    assert grid["recipe"] in recipes()
    assert all(key in DEFAULTS for row in grid["rows"].values() for key in row or {})
