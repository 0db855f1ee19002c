from pathlib import Path

import pytest

from tests.support import assert_same_weights, results, saved, scoring, training
from torchreid_msga.data.synthetic import draw_dataset


def test_it_trains_resumes_exactly_and_reports(command, people):
    best = ("--config-file", "cpu_best")
    assert "loss_e" in command(*training(people, "whole", *best, "test.report", True)).succeeds().out
    assert Path("whole/report.html").exists()
    assert saved("whole")["state_dict"]["parts.score.weight"].any()

    resume = ("model.resume", "whole/model/model.pth.tar-1", "data.workers", 2)
    command(*training(people, "resumed", *best, *resume)).succeeds()
    assert_same_weights(saved("whole"), saved("resumed"))

    checkpoint = "whole/model/model.pth.tar-2"
    command(*scoring(people, checkpoint, "test.batch_size", 10, "train.precision", "fastest")).succeeds()
    assert results() == results("whole")
    command(*scoring(people, checkpoint, "msga.part_graph", False)).refuses("msga.part_graph")


def test_the_recommended_recipe_learns(command):
    draw_dataset(Path("set"), train_ids=48, test_ids=24, shots=6)
    words = ("--config-file", "cpu_best", "msga.depth", 2, "train.batch_size", 32, "train.precision", "fp32")
    command("test", *training("set", "before", *words)[1:]).succeeds()
    command(
        *training(
            "set", "after", *words, "train.max_epoch", 16, "train.base_lr_mult", 0.25, "train.start_share", 0
        )
    ).succeeds()
    before, after = (results(name)["folder"]["mAP"] for name in ("before", "after"))
    assert after > 1.6 * before


def test_fine_tuning_keeps_the_method_and_ends_with_before_and_after(command, people):
    command(*training(people, "first", "--config-file", "cpu_best", "train.max_epoch", 1)).succeeds()
    command("export", "first/model/model.pth.tar-1", "--output", "shared.pth").succeeds()
    command(*scoring(people, "shared.pth", "train.precision", "fastest")).succeeds()
    for number, start in enumerate(["first/model/model.pth.tar-1", "shared.pth"]):
        words = ("train", "-s", f"folder={people}", "model.load_weights", start, "train.print_freq", 2)
        out = command(*words, "data.save_dir", number).succeeds().out
        first, second = saved("first", 1)["config"], saved(str(number), 1)["config"]
        method = [
            key for key in first if key.startswith(("msga.", "loss.", "sampler.", "train.optim", "train.lr"))
        ]
        assert all(first[key] == second[key] for key in method) and "loss_e" in out and "in 1 view(s)" in out
        scores = results(str(number))["folder"]
        assert scores["before"]["mAP"] == pytest.approx(results()["folder"]["mAP"], abs=0.02)
        assert f"mAP {scores['before']['mAP']:.1%} to {scores['mAP']:.1%}" in out.splitlines()[-1]
    command(*words, "data.save_dir", "blind", "msga.occluded", 0, "msga.partial", 0).refuses("msga.occluded")
