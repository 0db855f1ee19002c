import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import ROOT, training
from torchreid_msga.cli import main
from torchreid_msga.data.synthetic import draw_dataset


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def succeeds(self):
        assert self.status == 0, self.out[-1500:] + self.err
        return self

    def refuses(self, *mentions):
        """One message that names each of `mentions`, a non-zero exit and no traceback."""
        messages = [line for line in self.err.splitlines() if line.startswith("error: ")]
        assert self.status != 0 and len(messages) == 1 and "Traceback" not in self.err, self.err
        for text in mentions:
            assert str(text) in self.err.partition("error: ")[2]
        return self


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `torchreid-msga ...` in this process, inside a scratch folder."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        capsys.readouterr()
        return Outcome(main([str(word) for word in words]), *capsys.readouterr())

    return run


@pytest.fixture
def python(tmp_path):
    """Runs `python ...` in a new process, inside a scratch folder, with `path` first on its module path."""

    def run(*words, path=(), **options):
        env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [*path, ROOT])), "OMP_NUM_THREADS": "1"}
        arguments = [sys.executable, *map(str, words)]
        done = subprocess.run(arguments, cwd=tmp_path, env=env, capture_output=True, text=True, **options)
        return Outcome(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture(scope="session")
def people(tmp_path_factory) -> Path:
    """A `folder` data set of drawn people: 12 to train on and 6 to test on, from two cameras."""
    root = tmp_path_factory.mktemp("people")
    draw_dataset(root, train_ids=12, test_ids=6, shots=4, cameras=2)
    return root


@pytest.fixture(scope="session")
def trained_run(people, tmp_path_factory) -> Path:
    """The folder of a finished two-epoch run on `people`. Tests only read it."""
    folder = tmp_path_factory.mktemp("trained")
    assert main([str(word) for word in training(people, folder)]) == 0
    return folder


@pytest.fixture(scope="session")
def part_model(tmp_path_factory):
    """A small part model, trained for just long enough to tell drawn people apart."""
    folder = tmp_path_factory.mktemp("model")
    draw_dataset(folder / "set", train_ids=48, test_ids=2, shots=4, seed=7)
    words = [
        "--config-file",
        "cpu_best",
        "msga.depth",
        1,
        "msga.part_visibility",
        True,
        "train.batch_size",
        32,
    ]
    words += ["train.max_epoch", 20, "train.base_lr_mult", 0.25, "data.validation", 0, "train.start_share", 0]
    words += ["train.small_share", 0, "train.precision", "fp32", "train.keep_checkpoints", 1]
    assert main([str(word) for word in training(folder / "set", folder, *words)]) == 0
    return folder / "model/model.pth.tar-20"
