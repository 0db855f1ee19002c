"""Two gloo ranks on loopback, started by torchrun."""

from pathlib import Path

import pytest
import torch

from tests.support import assert_same_weights, results, saved, scoring, training


@pytest.fixture
def torchrun(python):
    launch = ("-m", "torch.distributed.run", "--nproc-per-node", 2, "--rdzv-backend", "c10d")
    loopback = ("--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1")
    return lambda *words: python(*launch, *loopback, "-m", "torchreid_msga", *words, timeout=300)


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [
        ((), 1e-4),
        (("--config-file", "cpu_best", "sampler.num_instances", 4, "train.precision", "fp32"), 1e-4),
        (("model.name", "resnet18"), 1e-2),  # rounding flips some of a ResNet's ReLUs
    ],
    ids=["paper", "part_graph", "resnet18"],
)
def test_a_steps_gradients_match_one_processs(command, torchrun, people, model, tolerance):
    """The epoch is one batch, after which SGD's momentum holds that step's gradients."""
    words = (*model, "train.batch_size", 48, "train.max_epoch", 1, "data.validation", 0)
    words += (
        "train.optim",
        "sgd",
        "train.weight_decay",
        0,
        "loss.name",
        "triplet",
        "loss.triplet.weight_x",
        1,
    )
    command(*training(people, "one", *words)).succeeds()
    torchrun(*training(people, "two", *words)).succeeds()
    one, two = (
        torch.cat(
            [state["momentum_buffer"].flatten() for state in saved(run, 1)["optimizer"]["state"].values()]
        )
        for run in ("one", "two")
    )
    assert (one - two).norm() < tolerance * one.norm() and one.norm() > 0
    assert_same_weights(saved("one", 1), saved("two", 1), atol=1e-4, rtol=1e-3)


def test_runs_move_between_one_and_two_ranks_with_identical_scores(command, torchrun, people, trained_run):
    words = (
        "model.resume",
        trained_run / "model/model.pth.tar-1",
        "train.max_epoch",
        3,
        "train.fixbase_epoch",
        2,
    )
    out = torchrun(*training(people, "two", *words)).succeeds().out
    assert out.count("** Results **") == 1 and "2 process(es)" in out
    assert len(list(Path("two").glob("train.log*"))) == len(list(Path("two").glob("events*"))) == 1
    command(*scoring(people, "two/model/model.pth.tar-3", "test.batch_size", 10)).succeeds()
    assert results() == results("two")
    command(*training(people, "two", "model.resume", "auto", "train.max_epoch", 4)).succeeds()
    assert saved("two", 4)["epoch"] == 4
