"""Check the GPU path, and write the findings to one JSON file.

    python tools/gpu_check.py [--output FILE] [--transreid PATH] [--upstream PATH]

For each shipped recipe it trains a small model with that recipe's method, resumes it, and compares its GPU
and CPU features and scores. A model that does not compile fails. It compares the bundled models' features
too; `general_large` needs its base in the Hugging Face cache, or a network. It then runs the benchmark, whose
`checkpointing` row holds the peak memory of the paper's recipe. Without a GPU it runs the same steps,
eagerly, on the CPU.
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
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from torchreid_msga import Extractor
from torchreid_msga.checkpoint.bundled import BUNDLED
from torchreid_msga.config import Overrides, recipes
from torchreid_msga.data.images import list_images
from torchreid_msga.data.synthetic import draw_dataset
from torchreid_msga.engine.evaluation import evaluate
from torchreid_msga.experiment import Experiment
from torchreid_msga.files import Kind, starts_like, write_text

REPORT = Kind("a report of this check", starts_like(r'^\{\s+"gpu": '))
# Most wanted first: the time limit cuts from the end.
ROWS = ("train", "extract", "checkpointing", "waiting", "model", "rank", "graph", "views", "re_rank")
SMALL = {
    "model.pretrained": False,
    "msga.backbone": "test_vit",
    "msga.depth": 3,
    "data.sources": ["folder"],
    "data.targets": ["folder"],
    "data.validation_sets": [],
    "data.height": 64,
    "data.width": 32,
    "data.workers": -1,
    "loss.distillation.teacher": "",
    "train.batch_size": 16,
    "train.warmup_epochs": 0.5,
    "train.small_share": 0.0,
}


def check_recipe(recipe: str, folder: Path) -> dict[str, Any]:
    """Train for two epochs and resume for two more, in the device's default precision."""
    given = Overrides(recipe, str(folder / "data")).settings() | SMALL
    given |= {"data.save_dir": str(folder / recipe), "model.resume": "auto"}
    if given.get("msga.occluder_files"):
        given["msga.occluder_files"] = [str(folder / "data" / "train")]
    with contextlib.redirect_stdout(io.StringIO()) as log:
        for epochs in (2, 4):
            experiment = Experiment(given | {"train.max_epoch": epochs})
            experiment.run()
    engine = experiment.engine
    losses = [row["loss_x"] + row["loss_t"] for row in engine.history]
    compiled = bool(engine.runtime.compiled) and "runs eagerly" not in log.getvalue()
    found = compare_with_cpu(given, folder / recipe / "model" / "model.pth.tar-4")
    learned = engine.resumed_epoch == 2 and len(losses) == 4 and losses[-1] < losses[0]
    found["passed"] &= learned and compiled == experiment.use_gpu
    return {"precision": str(engine.runtime.dtype), "compiled": compiled, "loss_by_epoch": losses} | found


def compare_with_cpu(given: dict[str, Any], checkpoint: Path) -> dict[str, Any]:
    """`test`'s score and `Extractor`'s features on the default device, and in float32 on the CPU."""

    def score(**changes: Any) -> float:
        with contextlib.redirect_stdout(io.StringIO()):
            engine = Experiment(given | {"test.evaluate": True, "train.compile": "false"} | changes).engine
        return float(
            evaluate(engine.runtime, "folder", engine.test_loader["folder"], metric="cosine").scores.mAP
        )

    there, on_cpu = score(), score(**{"use_gpu": False, "train.precision": "fp32"})
    images = list_images(Path(given["data.root"], "query"))
    cosine = float(
        (Extractor(checkpoint)(images) * Extractor(checkpoint, "cpu", precision="fp32")(images)).sum(1).min()
    )
    return {
        "least_cosine": cosine,
        "mAP": there,
        "mAP_on_cpu": on_cpu,
        "passed": cosine > 0.99 and abs(there - on_cpu) < 0.03,
    }


def check_bundled(name: str, folder: Path) -> dict[str, Any]:
    """Its features and visibility on the default device, and in float32 on the CPU."""
    images = list_images(folder / "data" / "query")[:16]
    there, on_cpu = (
        Extractor(name).describe(images),
        Extractor(name, "cpu", precision="fp32").describe(images),
    )
    assert there.visibility is not None and on_cpu.visibility is not None
    cosine = float((there.features * on_cpu.features).sum(1).min())
    moved = float(abs(there.visibility - on_cpu.visibility).max())
    return {"least_cosine": cosine, "visibility_change": moved, "passed": cosine > 0.999 and moved < 0.02}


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
    parser.add_argument(
        "--minutes", type=float, default=5, help="for the benchmark; 0 skips it (default: %(default)s)"
    )
    args = parser.parse_args()
    started, on_gpu = time.time(), torch.cuda.is_available()
    flags = [f"--{name}={path}" for name in ("transreid", "upstream") if (path := getattr(args, name))]
    flags += [] if on_gpu else ["--quick"]

    report: dict[str, Any] = {
        "gpu": torch.cuda.get_device_name() if on_gpu else "none: the GPU rows are not yet measured",
        "torch": torch.__version__,
    }
    checks: dict[str, Callable[[Path], dict[str, Any]]] = {
        name: partial(check_recipe, name) for name in recipes()
    }
    checks |= {f"bundled {name}": partial(check_bundled, name) for name in BUNDLED}
    if args.minutes:
        checks["benchmark"] = lambda folder: benchmark(folder, flags, 60 * args.minutes)
    with tempfile.TemporaryDirectory() as folder:
        draw_dataset(Path(folder, "data"), train_ids=24, test_ids=16, shots=4)
        for name, check in checks.items():
            try:
                report[name] = check(Path(folder))
            except Exception:  # one failure must not cost the other findings
                report[name] = {"passed": False, "error": traceback.format_exc()}
            print(f"{name}: {'passed' if report[name]['passed'] else 'FAILED'}", flush=True)
            report["seconds"] = round(time.time() - started)
            write_text(args.output, REPORT, json.dumps(report, indent=2) + "\n")
    print(f"Written to {args.output}")
    return int(not all(report[name]["passed"] for name in checks))


if __name__ == "__main__":
    sys.exit(main())
