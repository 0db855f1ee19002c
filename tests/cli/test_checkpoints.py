import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torchreid
from torch import nn

from tests.support import ROOT, assert_same_weights, results, saved, scoring, training
from torchreid_msga import MSGAEngine
from torchreid_msga.data.synthetic import draw_dataset
from torchreid_msga.engine.run_folder import RunFolder
from torchreid_msga.registries import model_factories

RESUME = ("model.resume", "auto")


def interrupt(monkeypatch, owner, name, call):
    """Stop the run at the start of this call to a method, once."""
    method, calls = getattr(owner, name), []

    def interrupted(*args, **kwargs):
        calls.append(name)
        if len(calls) == call:
            raise KeyboardInterrupt
        return method(*args, **kwargs)

    monkeypatch.setattr(owner, name, interrupted)


def stored(folder):
    return {
        path: path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_file() and ".log-" not in path.name
    }


@pytest.mark.parametrize(
    ("owner", "name", "call"),
    [
        (MSGAEngine, "forward_backward", 3),
        (MSGAEngine, "forward_backward", 8),
        (RunFolder, "save_best", 1),
        (MSGAEngine, "validate", 2),
        (MSGAEngine, "test", 1),
    ],
)
def test_a_run_stopped_anywhere_ends_as_an_unbroken_one(
    command, monkeypatch, people, trained_run, owner, name, call
):
    interrupt(monkeypatch, owner, name, call)
    assert command(*training(people, "run", *RESUME)).status == 130
    command(*training(people, "run", *RESUME, "data.workers", call % 3)).succeeds()
    for epoch in (2, "best"):
        assert_same_weights(saved("run", epoch), saved(trained_run, epoch))
    assert results("run") == results(trained_run)
    assert Path("run/history.json").read_text() == (trained_run / "history.json").read_text()


@pytest.mark.parametrize(
    "words",
    [
        "model.name with_dropout",
        "train.precision fp16 train.optim sgd sampler.train_sampler RandomIdentitySampler",
    ],
)
def test_dropout_samplers_and_the_loss_scaler_resume_exactly(command, monkeypatch, people, words):
    def with_dropout(num_classes, **_):
        layers = nn.Conv2d(3, 8, 16, 16), nn.Flatten(), nn.Dropout(), nn.Linear(64, num_classes)
        return nn.Sequential(*layers)

    monkeypatch.setitem(model_factories(), "with_dropout", with_dropout)
    words = words.split()
    command(*training(people, "whole", *words)).succeeds()
    interrupt(monkeypatch, MSGAEngine, "train", 2)
    assert command(*training(people, "run", *words)).status == 130
    command("train", *RESUME, "data.save_dir", "run").succeeds()
    assert_same_weights(saved("run"), saved("whole"))
    assert saved("run")["scaler"] == saved("whole")["scaler"]


def test_a_killed_process_resumes_exactly(command, people):
    words = training(people, "run", *RESUME, "train.max_epoch", 6, "data.workers", 2)
    env = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": str(torch.get_num_threads())}
    arguments = [sys.executable, "-m", "torchreid_msga", *map(str, words)]
    with subprocess.Popen(
        arguments, env=env, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as run:
        assert any(line.startswith("epoch: [3/6][4/5]") for line in run.stdout)
        os.killpg(run.pid, signal.SIGKILL)
    assert "Resumed from" in command(*words).succeeds().out
    command(*training(people, "whole", "train.max_epoch", 6)).succeeds()
    assert_same_weights(saved("run", 6), saved("whole", 6))


def test_a_full_disk_leaves_the_last_good_checkpoint(command, people, trained_run):
    resource = pytest.importorskip("resource")
    shutil.copytree(trained_run, "run")
    before, limits = stored("run/model"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, limits[1]))
    try:
        outcome = command(
            *training(people, "run", *RESUME, "train.max_epoch", 3, "train.keep_checkpoints", 1)
        )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    outcome.refuses("model.pth.tar-3", "space")
    assert stored("run/model") == before


def test_no_run_overwrites_anothers_checkpoints_and_a_finished_one_stays_as_it_is(
    command, people, trained_run
):
    shutil.copytree(trained_run, "run")
    before = stored("run")
    command(*training(people)).refuses("model.resume auto")
    command(*training(people, "run", "model.resume", "run/model/model.pth.tar-1")).refuses("model.pth.tar-2")
    command(*training(people, "run", *RESUME, "train.max_epoch", 1)).refuses("train.max_epoch")
    assert "has finished" in command(*training(people, "run", *RESUME)).succeeds().out
    assert stored("run") == before


def test_a_changed_rate_and_length_hold_after_resuming(command, people, trained_run):
    shutil.copytree(trained_run, "run")
    words = (
        *RESUME,
        "train.lr",
        0.001,
        "train.max_epoch",
        4,
        "train.warmup_epochs",
        0,
        "train.print_freq",
        1,
    )
    out = command(*training(people, "run", *words)).succeeds().out
    first = next(line for line in out.splitlines() if line.startswith("epoch:"))
    assert first.startswith("epoch: [3/4][1/5]") and first.endswith("lr 0.000500")


@pytest.mark.parametrize("change", ["train.optim sgd", "data.validation 0", "data.height 96", "msga.heads 4"])
def test_resuming_into_another_kind_of_run_is_refused(command, people, trained_run, change):
    words = ("model.resume", trained_run / "model/model.pth.tar-1", *change.split())
    command(*training(people, "run", *words)).refuses(change.split()[0])


def test_fine_tuning_adapts_identities_cameras_and_size_and_says_so(command, trained_run):
    draw_dataset(Path("other"), train_ids=12, test_ids=3, shots=6, cameras=3, seed=5)
    words = ("model.load_weights", trained_run / "model/model.pth.tar-2", "data.height", 96, "train.lr", 0)
    out = command(*training("other", "run", *words)).succeeds().out
    assert all(
        f"Adapted the {part}" in out for part in ("classifier", "camera embedding", "position embedding")
    )
    old, new = saved(trained_run)["state_dict"], saved("run")["state_dict"]
    assert torch.equal(new["backbone.camera_embed"], old["backbone.camera_embed"][[0, 0, 0, 0]])
    assert new["backbone.pos_embed"].shape[1] == 13
    changed = {key for key in old if not torch.equal(old[key], new[key]) and not key.startswith("neck.")}
    assert changed == {"backbone.camera_embed", "backbone.pos_embed", "classifier.weight"}


def test_a_checkpoint_saved_through_data_parallel_resumes(command, people, trained_run):
    contents = saved(trained_run, 1)
    contents["state_dict"] = {f"module.{key}": value for key, value in contents["state_dict"].items()}
    torch.save(contents, "wrapped.pth")
    command(*training(people, "run", "model.resume", "wrapped.pth")).succeeds()
    assert_same_weights(saved("run"), saved(trained_run))


@pytest.mark.parametrize("numpy_module", [b"numpy._core.multiarray", b"numpy.core.multiarray"])
def test_torchreids_older_checkpoints_open(command, people, numpy_module):
    model = nn.DataParallel(torchreid.models.build_model("osnet_x0_25", 12, pretrained=False))
    optimizer = torchreid.optim.build_optimizer(model)
    state = {"state_dict": model.state_dict(), "optimizer": optimizer.state_dict(), "rank1": np.float32(0.5)}
    torch.save(state | {"epoch": 1}, "old.pth", _use_new_zipfile_serialization=False)
    Path("old.pth").write_bytes(Path("old.pth").read_bytes().replace(b"numpy._core.multiarray", numpy_module))
    command(*scoring(people, "old.pth")).refuses("old.pth", "model.name")
    out = (
        command(*training(people, "run", "model.name", "osnet_x0_25", "model.resume", "old.pth"))
        .succeeds()
        .out
    )
    assert "epoch: [2/2]" in out and "epoch: [1/2]" not in out


class Trap:
    def __reduce__(self):
        return os.mkdir, ("code_ran",)


def test_a_file_cannot_run_code_and_damaged_or_partial_ones_are_named(command, people, trained_run):
    good = saved(trained_run)
    torch.save(good | {"extra": Trap()}, "trap.pth")
    torch.save(good | {"extra": Trap()}, "old_trap.pth", _use_new_zipfile_serialization=False)
    torch.save(good, "old_cut.pth", _use_new_zipfile_serialization=False)
    Path("old_cut.pth").write_bytes(Path("old_cut.pth").read_bytes()[:-100])
    for number, options in enumerate(
        [{"layers": "three"}, {"parts": 10**8}, {"image_size": 5}, {"wings": 2}]
    ):
        torch.save(
            good | {"model": good["model"] | {"options": good["model"]["options"] | options}},
            f"option{number}.pth",
        )
    torch.save(good | {"model": [1]}, "malformed.pth")
    whole = bytearray((trained_run / "model/model.pth.tar-2").read_bytes())
    whole[300_000:304_096] = bytes(4096)
    Path("zeros.pth").write_bytes(whole)
    torch.save(good | {"format_version": 2}, "future.pth")
    torch.save(good | {"state_dict": dict(list(good["state_dict"].items())[:-9])}, "partial.pth")
    torch.save(good | {"state_dict": dict(list(good["state_dict"].items())[:1])}, "one_key.pth")
    torch.save([1, 2], "list.pth")
    Path("cut.pth").write_bytes((trained_run / "model/model.pth.tar-2").read_bytes()[:50_000])
    Path("empty.pth").touch()
    for path in Path().glob("*.pth"):
        command(*scoring(people, path)).refuses(path)
    assert not Path("code_ran").exists()


def test_an_option_that_a_checkpoint_lacks_has_its_default(command, people, trained_run):
    contents = saved(trained_run)
    for option in ("depth", "conv_stem", "parts", "part_graph", "logit_scale"):
        del contents["model"]["options"][option]
    torch.save(contents, "lean.pth")
    command(*scoring(people, "lean.pth", "test.batch_size", 10)).succeeds()
    assert results() == results(trained_run)
    command(*scoring(people, "lean.pth", "msga.parts", 4)).refuses("msga.parts 0")
