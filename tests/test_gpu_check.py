import json

from tests.support import ROOT
from torchreid_msga.config import recipes


def test_it_checks_every_shipped_recipe(python, tmp_path):
    python(ROOT / "tools/gpu_check.py", "--minutes", 0).succeeds()
    report = json.loads((tmp_path / "gpu_check.json").read_text())
    assert all(report[name]["passed"] and len(report[name]["loss_by_epoch"]) == 4 for name in recipes())
