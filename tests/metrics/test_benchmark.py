import json
import os
import subprocess
import sys

import pytest


def run_rows(pytestconfig, tmp_path, *flags):
    script, report = pytestconfig.rootpath / "tools" / "benchmark.py", tmp_path / "figures.json"
    command = [sys.executable, script, "--quick", "--device", "cpu", "--json", report, *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout, json.loads(report.read_text())["rows"]


def test_a_row_is_compared_and_a_missing_peer_is_named(pytestconfig, tmp_path):
    output, (compared, alone) = run_rows(pytestconfig, tmp_path, "--only", "re_rank", "rank")
    assert compared["agree"]
    assert compared["ratios"]["seconds"] == compared["peer"]["seconds"] / compared["ours"]["seconds"]
    assert alone["ours"]["seconds"] > 0 and "ratios" not in alone
    assert "results agree" in output and "pass --upstream PATH" in output


@pytest.mark.skipif("MSGA_UPSTREAM" not in os.environ, reason="set MSGA_UPSTREAM to a torchreid checkout")
def test_the_peer_comes_from_the_checkout(pytestconfig, tmp_path):
    _, (row,) = run_rows(
        pytestconfig, tmp_path, "--only", "score_52k", "--upstream", os.environ["MSGA_UPSTREAM"]
    )
    if "skipped" in row["peer"]:
        pytest.skip(row["peer"]["skipped"])
    assert row["agree"]
