"""No score rests on training people, on near-copies or on one person."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.inference.support import write_checkpoint, write_osnet
from tests.support import results, saved, scoring, training
from torchreid_msga.data import validation
from torchreid_msga.data.datasets import load_splits
from torchreid_msga.data.samples import Sample
from torchreid_msga.data.synthetic import drawn_people


def unsplit(people, count, folder="mine"):
    for image in sorted(people.glob("*/*.jpg"), key=lambda path: path.name)[: 4 * count]:
        Path(folder, f"p{image.name[:4]}").mkdir(parents=True, exist_ok=True)
        shutil.copy(image, Path(folder, f"p{image.name[:4]}", image.name[5:]))
    return Path(folder)


def test_everyone_is_scored_with_counts_and_an_interval_and_nothing_is_written_there(command, people):
    before = set(unsplit(people, 12).rglob("*"))
    command("data", "check", "folder", "--root", "mine").succeeds()
    out = command(*scoring("mine", write_checkpoint(Path("m.pth")))).succeeds().out
    scores = results()["folder"]
    assert (
        scores["identities"] == 12
        and scores["queries"] + scores["gallery"] == 48
        and "of 12 identities" in out
    )
    assert scores["mAP_interval"][0] < scores["mAP"] < scores["mAP_interval"][1]
    assert set(Path("mine").rglob("*")) == before


def test_training_people_are_left_out_whatever_the_split_id_name_or_place(command, people):
    command(*training(unsplit(people, 14), "run", "train.max_epoch", 1, "data.split_id", 2)).succeeds()
    checkpoint, expected = "run/model/model.pth.tar-1", results("run")["folder"]
    Path("mine/split-2.json").unlink()
    assert "split 2" in command(*scoring("mine", checkpoint, "data.split_id", 1)).succeeds().out
    assert results()["folder"] == expected

    for person in Path("mine").iterdir():
        shutil.copytree(person, f"moved/{person.name}x")
    command("export", checkpoint, "--output", "m.safetensors").succeeds()
    command("compare", "m.safetensors", "-t", "other=moved").succeeds()
    compared = json.loads(Path("compare/compare.json").read_text())["models"]["m.safetensors"]["other"]
    command("occlusion", checkpoint, "-t", "other=moved").succeeds()
    assert (
        compared["queries"]
        == json.loads(Path("occlusion/occlusion.json").read_text())["queries"]
        == expected["queries"]
    )


def test_a_set_that_is_only_trained_on_keeps_everyone_and_cannot_be_tested_on(command, people):
    words = (
        "data.sources",
        f"a={unsplit(people, 6)}",
        "-t",
        f"b={people}",
        "train.max_epoch",
        1,
        "data.validation",
        0,
    )
    command(*training(people, "run", *words)).succeeds()
    assert len(saved("run", 1)["state_dict"]["classifier.weight"]) == 6 and list(results("run")) == ["b"]
    command("test", "-t", "a", "model.load_weights", "run/model/model.pth.tar-1").refuses(
        "trained on 6 of the 6"
    )


@pytest.mark.parametrize("leak", ["link", "combineall"])
def test_a_leak_heads_the_result(command, people, leak):
    shutil.copytree(people, "set")
    for image in Path("set/train").glob("0001_*") if leak == "link" else ():
        for split in ("query", "gallery"):
            Path("set", split, f"0099{image.name[4:]}").symlink_to(image.absolute())
    out = (
        command(*training("set", "run", "train.max_epoch", 1, "data.combineall", leak != "link"))
        .succeeds()
        .out
    )
    assert out.index("LEAK") < out.index("** Results **") and next(iter(results("run")["folder"])) == "leak"
    command(*scoring("set", "run/model/model.pth.tar-1", "test.report", True)).succeeds()
    assert ("1 of the 7" if leak == "link" else "6 of the 6") in results()["folder"]["leak"]
    page = Path("log/report.html").read_text("utf-8")
    assert page.index("Leak in") < page.index('<table class="results">')


def test_other_sets_can_pick_the_model_unless_they_are_trained_on(command, people):
    words = ("data.sets", f"{{later: {unsplit(people, 18)}}}", "data.validation_sets", "[later]")
    out = command(*training(people, "run", *words)).succeeds().out
    assert "12 of 18 identities are left out" in out and "Validation, epoch 2: later mAP" in out
    assert len(saved("run", "best")["state_dict"]["classifier.weight"]) == 12
    command(*training(people, "again", "data.validation_sets", "[folder]", "data.combineall", True)).refuses(
        "cannot pick"
    )


@pytest.mark.parametrize("count", [8, 10])
def test_few_people_train_and_get_a_model_best(command, people, count):
    command(
        *training(unsplit(people, count), "run", "--config-file", "cpu_best", "train.batch_size", 16)
    ).succeeds()
    assert saved("run", "best")["epoch"] == 2


@pytest.fixture
def tracks(tmp_path):
    """A tracker's crops: each person slowly turns into quite another picture, but for one who
    stands still.
    """
    pictures = drawn_people(24)
    for person in range(12):
        (tmp_path / f"tracks/{person}").mkdir(parents=True)
        for frame in range(30):
            picture = Image.blend(pictures[person], pictures[12 + person], frame / (29 if person else 900))
            picture.save(tmp_path / f"tracks/{person}/{frame}.jpg")
    return tmp_path / "tracks"


def test_tracker_crops_are_apart_in_time_and_near_copies_are_no_match(tracks):
    def gaps(query, gallery):
        pairs = [(q, g) for q in query for g in gallery if q.pid == g.pid and q.camid != g.camid]
        assert not any(Path(q.path).parent.name == "0" for q, _ in pairs)
        return [int(Path(g.path).stem) - int(Path(q.path).stem) for q, g in pairs]

    splits = load_splits("folder", tracks, use="test")
    assert min(gaps(splits.query, splits.gallery)) >= 10 and any(
        "near-copies" in note for note in splits.notes
    )
    samples = [Sample(str(path), int(path.parent.name), 0) for path in sorted(tracks.glob("*/*"))]
    _, held = validation.hold_out(samples, 0.9, 0, must_keep=1)
    assert min(gaps(held.query, held.gallery)) >= 10


def test_validation_takes_a_tenth_of_those_it_can_use_and_has_a_bounded_size():
    def held(counts):
        samples = [Sample(f"{pid}/{i}", pid, i % 2) for pid, count in enumerate(counts) for i in range(count)]
        return validation.hold_out(samples, 0.1, 0, must_keep=2)[1]

    assert len({sample.pid for sample in held([1] * 300 + [8] * 30).gallery}) == 3
    large = held([100] * 3000)
    assert len(large.query) + len(large.gallery) <= 4800


@pytest.mark.parametrize("cameras", [1, 2, 3])
def test_no_one_dominates_a_drawn_split(tmp_path, cameras):
    noise = np.random.default_rng(0).integers(256, size=(1000, 8, 4, 3), dtype=np.uint8)
    for number, pixels in enumerate(noise):
        (folder := tmp_path / str(min(number // 6, 3))).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(folder / f"c{number % cameras}_{number}.bmp")
    splits = load_splits("folder", tmp_path, use="test")
    assert np.bincount([r.pid for r in splits.query]).max() == 10 and len(splits.gallery) < 120


def test_compare_gives_one_table_with_the_scores_of_test(command, people, trained_run):
    models = write_checkpoint(Path("ours.pth")), write_osnet("osnet.pth")
    sets = f"first={people}", f"second={unsplit(people, 5)}"
    out = command("compare", *models, "--model", "osnet_x0_25", "-t", *sets).succeeds().out
    table = json.loads(Path("compare/compare.json").read_text())["models"]
    assert {model: list(row) for model, row in table.items()} == {str(m): ["first", "second"] for m in models}
    command("test", "-t", *sets, "model.load_weights", "ours.pth", "data.workers", 0).succeeds()
    for name, scores in results().items():
        assert (
            table["ours.pth"][name]["mAP"] == pytest.approx(scores["mAP"])
            and f"| {100 * scores['mAP']:.1f} (" in out
        )
