import multiprocessing
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support import assert_same_weights, path_from_environment, results, saved, scoring, training
from torchreid_msga import MSGADataManager
from torchreid_msga.data.synthetic import draw_dataset
from torchreid_msga.experiment import Experiment
from torchreid_msga.models import HEADS
from torchreid_msga.models.heads.base import Pooled
from torchreid_msga.models.interface import Map
from torchreid_msga.progress import progress


def test_a_run_leaves_torchreids_files_and_lines(trained_run):
    assert sorted(path.name for path in (trained_run / "model").iterdir()) == [
        "model-best.pth.tar",
        "model.pth.tar-1",
        "model.pth.tar-2",
    ]
    (log,) = (path.read_text() for path in trained_run.glob("train.log-*"))
    scores = results(trained_run)["folder"]
    assert re.search(r"epoch: \[2/2\]\[4/5\]\ttime .*\tloss_t .*\tloss_x .*\tacc .*\tlr ", log)
    assert f"** Results **\nmAP: {scores['mAP']:.1%}\nCMC curve\nRank-1  : {scores['rank1']:.1%}\n" in log
    assert log.index("model.pth.tar-1") < log.index("Validation, epoch 1") and "mINP: " in log
    tags = EventAccumulator(str(trained_run)).Reload().Tags()["scalars"]
    assert {"Train/loss_x", "Train/lr", "Test/folder/mAP", "Validation/mAP"} <= set(tags)


def test_one_seed_gives_one_model_and_another_seed_another(command, people, trained_run):
    command("train", "--config-file", trained_run / "config.yaml", "data.save_dir", "same").succeeds()
    assert_same_weights(saved("same"), saved(trained_run))
    command(*training(people, "other", "train.seed", 2)).succeeds()
    with pytest.raises(AssertionError):
        assert_same_weights(saved("other"), saved(trained_run))


def test_a_checkpoint_needs_no_config(command, people, trained_run):
    command(*scoring(people, trained_run / "model/model.pth.tar-2")).succeeds()
    assert results() == results(trained_run)


def test_validation_alone_picks_the_best_and_few_checkpoints_are_kept(command, people):
    words = ("train.max_epoch", 5, "train.keep_checkpoints", 2, "test.eval_freq", 2)
    out = command(*training(people, "run", *words)).succeeds().out
    assert sorted(path.name[-2:] for path in Path("run/model").iterdir()) == ["-4", "-5", "ar"]
    scores = [float(score) for score in re.findall(r"occluded mAP ([\d.]+)%", out)]
    assert scores[saved("run", "best")["epoch"] - 1] == max(scores) and out.count("** Results **") == 3


def test_without_validation_everyone_is_trained_on(command, people):
    command(*training(people, "run", "data.validation", 0)).succeeds()
    assert len(saved("run")["state_dict"]["classifier.weight"]) == 12
    assert not Path("run/model/model-best.pth.tar").exists()


@pytest.mark.parametrize(
    "words",
    [
        "msga.three_views False msga.layers 1 msga.heads 2 msga.stride 11 train.optim sgd",
        "msga.layers 0 loss.name softmax train.optim radam train.lr_scheduler multi_step",
        "msga.literal True train.grad_checkpointing True train.precision bf16 train.optim adamw",
        "train.precision fp16 train.staged_lr true loss.triplet.weight_t 1 train.lr 1e-4",
        "--transforms random_patch random_erase color_jitter random_crop test.ranks (1,5)",
    ],
)
def test_variants_train_and_their_checkpoints_score_the_same(command, people, words):
    command(*training(people, "run", "train.max_epoch", 1, *words.split())).succeeds()
    precision = saved("run", 1)["config"]["train.precision"]
    command(*scoring(people, "run/model/model.pth.tar-1", "train.precision", precision)).succeeds()
    assert results()["folder"]["mAP"] == results("run")["folder"]["mAP"]


def test_fixbase_trains_only_the_open_layers(command, people):
    words = ("train.fixbase_epoch", 2, "train.max_epoch", 3, "train.optim", "sgd")
    command(*training(people, "run", *words)).succeeds()
    first, second, third = (saved("run", epoch)["state_dict"] for epoch in (1, 2, 3))
    assert not torch.equal(second["backbone.pos_embed"], third["backbone.pos_embed"])
    assert [key for key in first if not torch.equal(first[key], second[key])] == ["classifier.weight"]


def test_re_ranking_applies_at_the_end_of_training(command, people):
    out = command(*training(people, "run", "test.rerank", True, "test.eval_freq", 1)).succeeds().out
    assert out.count("Applying person re-ranking") == 1 and out.index("Final test") < out.index("Applying")


def test_torchreids_own_model_trains_and_needs_no_name_afterwards(command, people):
    words = ("model.name", "osnet_x0_25", "train.max_epoch", 1, "train.optim", "amsgrad")
    command(*training(people, "run", *words)).succeeds()
    command(*scoring(people, "run/model/model.pth.tar-1", "test.batch_size", 10)).succeeds()
    assert results() == results("run")


def test_a_foreign_sets_camera_numbers_change_no_feature(trained_run, people, tmp_path):
    def features(root):
        weights = str(trained_run / "model/model.pth.tar-2")
        given = {
            "data.root": str(root),
            "model.load_weights": weights,
            "test.evaluate": True,
            "data.workers": 0,
        }
        engine = Experiment(given).engine
        loader = engine.test_loader["folder"]["gallery"]
        paths = [Path(sample.path) for sample in loader.dataset.samples]
        rows = dict(zip((path.read_bytes() for path in paths), torch.cat(engine.runtime.extract(loader))))
        return rows, {sample.camera for sample in loader.dataset.samples}

    draw_dataset(tmp_path / "five", train_ids=2, test_ids=4, shots=10, cameras=5, seed=3)
    before, cameras = features(tmp_path / "five")
    for path in list(tmp_path.glob("five/*/*.jpg")):
        path.rename(path.with_name(re.sub(r"_c(\d)", lambda m: f"_c{int(m[1]) % 5 + 1}", path.name)))
    torch.testing.assert_close(features(tmp_path / "five")[0], before, rtol=1e-4, atol=1e-4)
    assert cameras == {-1} and features(people)[1] == {0, 1}


def test_a_tiny_one_camera_gallery_with_an_unmatched_query(command, people, trained_run):
    images = sorted((people / "gallery").iterdir())
    names = ["gallery/ann/1", "gallery/ann/2", "gallery/bo/1", "gallery/bo/2", "query/ann/3", "query/cy/1"]
    for name, image in zip(names, images):
        Path("set", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(image, f"set/{name}.jpg")
    checkpoint = trained_run / "model/model-best.pth.tar"
    out = command(*scoring("set", checkpoint, "test.ranks", "[1, 100]", "test.visrank", True)).succeeds().out
    assert "Rank-100: 100.0%" in out and "1 of 2 queries have no match" in out
    assert "without the same-camera filter" in out and results()["folder"]["unmatched_queries"] == 1
    assert len(list(Path("log/visrank_folder").iterdir())) == 2


def test_spawned_workers_give_the_same_weights(command, people, trained_run):
    method = multiprocessing.get_start_method()
    multiprocessing.set_start_method("spawn", force=True)
    try:
        command(*training(people, "run", "data.workers", 1, "test.batch_size", 100)).succeeds()
    finally:
        multiprocessing.set_start_method(method, force=True)
    assert_same_weights(saved("run"), saved(trained_run))


def test_osnet_reproduces_the_model_zoo_on_market(command):
    root, weights = path_from_environment("MSGA_DATA_ROOT"), path_from_environment("MSGA_OSNET_WEIGHTS")
    out = command("test", "--root", root, "model.name", "osnet_x0_25", "model.load_weights", weights).out
    assert "mAP: 74.9%" in out and "Rank-1  : 91.2%" in out


def test_a_new_head_needs_only_its_line_in_the_registry(command, people, monkeypatch):
    @dataclass(frozen=True)
    class MeanHead(HEADS["global"]):
        needs_targets = True

        def pool(self, layers, tokens):
            return Pooled(tokens.nodes().mean(dim=1))

        def losses(self, outputs, targets):
            return {"loss_m": (outputs.embedding[:, 0] - targets.visible.mean(dim=(1, 2))).square().mean()}

        def maps(self, pooled):
            return {"my map": Map(torch.ones(4, 2), "heat")}

    monkeypatch.setitem(HEADS, "mean", MeanHead)
    assert (
        "loss_m"
        in command(*training(people, "run", "msga.head", "mean", "msga.occluded", 0.5)).succeeds().out
    )
    command("explain", "run/model/model.pth.tar-2", next((people / "query").iterdir())).succeeds()
    assert "my map" in Path("explain/explain.html").read_text("utf-8")


def test_the_saved_model_is_the_average_blended_back_and_training_goes_on_unaveraged(command, people):
    command(*training(people, "start", "train.lr", 0, "train.max_epoch", 1)).succeeds()
    command(*training(people, "plain")).succeeds()
    command(*training(people, "blended", "train.start_share", 0.25)).succeeds()
    both = ("train.start_share", 0.25, "train.average_epochs", 1)
    command(*training(people, "averaged", *both)).succeeds()
    command(*training(people, "resumed", "model.resume", "averaged/model/model.pth.tar-1")).succeeds()
    key, (plain, blended, averaged) = (
        "backbone.blocks.2.mlp.fc1.weight",
        map(saved, ("plain", "blended", "averaged")),
    )
    start = saved("start", 1)["state_dict"][key]
    torch.testing.assert_close(
        blended["state_dict"][key], plain["state_dict"][key].lerp(start, 0.25), rtol=0, atol=1e-7
    )
    assert torch.equal(averaged["average"]["unaveraged"][key], plain["state_dict"][key])
    assert (averaged["state_dict"][key] - start).norm() < 0.98 * (blended["state_dict"][key] - start).norm()
    assert_same_weights(saved("resumed"), averaged)


def test_a_teacher_draws_the_model_towards_itself(command, people, part_model):
    words = (
        "loss.distillation.teacher",
        part_model,
        "data.height",
        96,
        "train.seed",
        3,
    )
    for weight in (0, 30):
        command(
            *training(people, str(weight), *words, "loss.distillation.weight", weight, "train.max_epoch", 4)
        ).succeeds()
    assert saved("30", 4)["history"][-1]["loss_d"] < 0.9 * saved("0", 4)["history"][-1]["loss_d"]
    resume = ("train", "model.resume", "30/model/model.pth.tar-2", "data.save_dir")
    command(*resume, "resumed").succeeds()
    assert_same_weights(saved("resumed", 4), saved("30", 4))
    command("export", part_model, "--pixels", "unit").succeeds()  # another size, runtime and normalisation
    command(*resume, "onnx", "loss.distillation.teacher", "model.onnx").succeeds()
    assert saved("onnx", 4)["history"][-1]["loss_d"] == pytest.approx(
        saved("30", 4)["history"][-1]["loss_d"], abs=0.01
    )
    command(*resume, "alone", "loss.distillation.teacher", "").refuses("teacher has changed")


def test_a_library_call_logs_and_shows_no_bar_off_a_terminal(people, caplog, capsys, monkeypatch):
    with caplog.at_level("INFO"):
        MSGADataManager(str(people), "folder", batch_size_train=8, use_gpu=False)
    assert "=> Training on 48 images" in caplog.text and "=>" not in capsys.readouterr().out
    assert progress([], "").disable
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert not progress([], "").disable
