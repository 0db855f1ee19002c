"""Check the GPU path offline, in under eight minutes, and write the findings to one JSON file.

    python tools/gpu_check.py [--output FILE] [--transreid PATH] [--upstream PATH]

It compares GPU with CPU features and scores, trains and resumes, and runs the benchmark, whose
`checkpointing` row holds the peak memory of the paper's recipe. Without a GPU it runs the same steps,
at tiny sizes, on the CPU.
"""

import argparse
import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any

import torch

from torchreid_msga.data.synthetic import draw_dataset
from torchreid_msga.engine.evaluation import evaluate
from torchreid_msga.experiment import Experiment
from torchreid_msga.files import atomic_path

# Most wanted first: the time limit cuts from the end.
ROWS = ("train", "extract", "checkpointing", "waiting", "model", "rank", "graph", "views", "re_rank")
SMALL = {
    "model.name": "msga_vit_tiny",
    "model.pretrained": False,
    "msga.backbone": "test_vit",
    "data.sources": ["folder"],
    "data.height": 64,
    "data.width": 32,
    "data.workers": 2,
    "train.optim": "adamw",
    "train.lr": 0.001,
    "train.warmup_epochs": 1.0,
}


def train_and_resume(folder: Path) -> dict[str, Any]:
    """Train for three epochs, then resume for three more, in the device's default precision."""
    draw_dataset(folder / "data", train_ids=40, test_ids=20, shots=8)
    given = SMALL | {"data.root": str(folder / "data"), "data.save_dir": str(folder), "model.resume": "auto"}
    for epochs in (3, 6):
        experiment = Experiment(given | {"train.max_epoch": epochs})
        with contextlib.redirect_stdout(io.StringIO()) as log:
            experiment.run()
    engine = experiment.engine
    losses = [row["loss_x"] for row in engine.history]
    return {
        "precision": str(engine.runtime.dtype),
        "compiled": bool(engine.runtime.compiled) and "runs eagerly" not in log.getvalue(),
        "identity_loss_by_epoch": losses,
        "passed": engine.resumed_epoch == 3 and len(losses) == 6 and losses[-1] < losses[0],
    }


def compare_with_cpu(folder: Path) -> dict[str, Any]:
    """Score the trained checkpoint on the default device, and eagerly in float32 on the CPU."""
    given = {"data.root": str(folder / "data"), "data.save_dir": str(folder), "model.resume": "auto"}

    def score(use_gpu: bool) -> tuple[torch.Tensor, float]:
        with contextlib.redirect_stdout(io.StringIO()):
            engine = Experiment(given | {"test.evaluate": True, "use_gpu": use_gpu}).engine
            evaluation = evaluate(engine.runtime, "folder", engine.test_loader["folder"], metric="cosine")
        return evaluation.gallery_features.cpu(), float(evaluation.scores.mAP)

    (features, score_there), (expected, score_on_cpu) = score(True), score(False)
    cosine = torch.cosine_similarity(features, expected).min().item()
    passed = cosine > 0.99 and abs(score_there - score_on_cpu) < 0.02
    return {"least_cosine": cosine, "mAP": score_there, "mAP_on_cpu": score_on_cpu, "passed": passed}


def benchmark(folder: Path, flags: list[str], seconds: float) -> dict[str, Any]:
    figures, script = folder / "benchmark.json", Path(__file__).with_name("benchmark.py")
    command = [sys.executable, str(script), "--json", str(figures), *flags, "--only", *ROWS]
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired:
            pass
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    report = json.loads(figures.read_text()) if figures.exists() else {"rows": []}
    sound = all(
        "failed" not in row["ours"] | row["peer"] and row.get("agree", True) for row in report["rows"]
    )
    return report | {"not_reached": ROWS[len(report["rows"]) :], "passed": sound and process.returncode != 1}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--output", type=Path, default="gpu_check.json")
    parser.add_argument("--transreid", metavar="PATH", help="TransReID checkout")
    parser.add_argument("--upstream", metavar="PATH", help="torchreid checkout, Cython ranker built")
    parser.add_argument("--minutes", type=float, default=7.5, help="time limit (default: %(default)s)")
    args = parser.parse_args()
    started, on_gpu = time.time(), torch.cuda.is_available()
    flags = [f"--{name}={path}" for name in ("transreid", "upstream") if (path := getattr(args, name))]
    flags += [] if on_gpu else ["--quick"]

    report: dict[str, Any] = {
        "gpu": torch.cuda.get_device_name() if on_gpu else "none: the GPU rows are not yet measured",
        "torch": torch.__version__,
    }
    checks = {
        "training": train_and_resume,
        "against_cpu": compare_with_cpu,
        "benchmark": lambda folder: benchmark(folder, flags, started + 60 * args.minutes - time.time()),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, check in checks.items():
            try:
                report[name] = check(Path(folder))
            except Exception:  # one failure must not cost the other findings
                report[name] = {"passed": False, "error": traceback.format_exc()}
            print(f"{name}: {'passed' if report[name]['passed'] else 'FAILED'}", flush=True)
            report["seconds"] = round(time.time() - started)
            with atomic_path(args.output) as scratch:
                scratch.write_text(json.dumps(report, indent=2) + "\n")
    print(f"Written to {args.output}")
    return int(not all(report[name]["passed"] for name in checks))


if __name__ == "__main__":
    sys.exit(main())
