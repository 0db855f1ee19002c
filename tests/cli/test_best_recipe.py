from pathlib import Path

from tests.support import assert_same_weights, results, saved, scoring, training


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
