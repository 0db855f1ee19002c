"""The whole path on drawn people: train, test, and report, with no data set at hand."""

import io
import logging
import tempfile
from contextlib import redirect_stdout
from itertools import count
from pathlib import Path

from .config import DEFAULTS, Config, Overrides
from .data.synthetic import draw_dataset
from .experiment import Experiment
from .files import output_folder

log = logging.getLogger(__name__)

SETTINGS: Config = {
    "data.sources": ["folder"],
    "data.validation": 0.1,
    "train.max_epoch": 5,
    "train.batch_size": 16,
    "train.warmup_epochs": 0.5,
    "train.print_freq": 10,
    "train.keep_checkpoints": 1,
}
NOTE = "synthetic people: these scores say nothing about real images"


def run_demo(folder: Path, overrides: Config) -> None:
    """Draw a data set in `folder`, and score the `cpu` recipe on it before and after training."""
    log.info(f"Drawing a synthetic data set in {folder / 'data'} ...")
    with output_folder(folder / "data", "the demo's drawn people") as drawn:
        draw_dataset(drawn, train_ids=64, test_ids=32, shots=8)
    run = next(path for n in count(1) if not (path := folder / f"run-{n}").exists())
    settings: Config = Overrides("cpu", root=str(folder / "data")).settings(DEFAULTS) | SETTINGS

    def score(**changes: object) -> dict[str, float]:
        experiment = Experiment(settings | overrides | changes)
        experiment.title = "Demo on synthetic people"
        experiment.notes.append(NOTE)
        return experiment.run()["folder"]

    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(io.StringIO()):
        before = score(**{"test.evaluate": True, "test.report": False, "data.save_dir": scratch})
    settings |= {"data.save_dir": str(run), "test.report": True}
    after = score()
    run = Path((settings | overrides)["data.save_dir"])

    log.info("\nSynthetic scores, on occluded queries of drawn people whom the model has not seen:")
    for label, scores in (("before training", before), ("after training", after)):
        log.info(f"  {label:15}  mAP {scores['mAP']:5.1%}   Rank-1 {scores['rank1']:5.1%}")
    log.info(f"Ranked results: {run / 'ranked-folder.png'}\nReport:         {run / 'report.html'}")
