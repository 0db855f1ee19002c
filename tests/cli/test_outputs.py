"""No command replaces a file that is not its own earlier output."""

import os
import shutil
import sys
from pathlib import Path

import pytest
import torch

from tests.inference.support import write_checkpoint
from tests.support import ROOT, assert_same_weights, saved, scoring, training
from torchreid_msga.data.datasets import load_splits
from torchreid_msga.inference import Gallery

SEARCH = "search gallery.db set/query"


def everything(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def indexed(command, people):
    shutil.copytree(people, "set")
    command("index", write_checkpoint(Path("m.pth"), layers=0, depth=1), "set/gallery").succeeds()


@pytest.mark.parametrize(
    ("line", "output"),
    [
        *((f"{SEARCH} --picture", f"a.{kind}") for kind in ("jpg", "png", "webp")),
        *((f"{SEARCH} --output", f"a.{kind}") for kind in ("txt", "csv", "json")),
        ("embed m.pth set/query --output", "a.npz"),
        ("index m.pth set/query --output", "a.db"),
        ("export m.pth --output", "a.pth"),
        ("export m.pth --output", "a.safetensors"),
        ("group m.pth set/query --output", "a.csv"),
        ("explain m.pth set/query --output .", "explain.html"),
        ("occlusion m.pth -t mine=set --queries 1 --output .", "occlusion.json"),
        ("compare m.pth -t mine=set --output .", "compare.md"),
        ("test -t mine=set model.load_weights m.pth data.workers 0 data.save_dir .", "results.json"),
    ],
)
def test_an_output_replaces_only_its_own_kind(command, indexed, line, output):
    words = line.split() + [output] * (not line.endswith("."))
    for foreign in (next(Path("set/train").iterdir()), "m.pth"):
        shutil.copy(foreign, output)
        command(*words).refuses(output, "exists")
        assert Path(output).read_bytes() == Path(foreign).read_bytes()
    Path(output).unlink()
    command(*words).succeeds()
    command(*words).succeeds()


def test_a_foreign_figure_or_export_stops_the_command_before_the_work(command, people, indexed):
    Path("run").mkdir()
    for name in ("run/loss.png", "model.onnx"):
        shutil.copy(next(Path("set/train").iterdir()), name)
    assert (
        "Start training" not in command(*training(people, "run", "test.report", True)).refuses("loss.png").out
    )
    command("export", "m.pth").refuses("model.onnx exists")


def test_the_demo_leaves_a_data_folder_alone(command, people):
    before = everything(shutil.copytree(people, "data"))
    command("demo", "--output", ".").refuses("data exists")
    assert everything() == before


def test_the_stand_ins_have_names_of_their_own_and_replace_nothing(python, people, tmp_path):
    market = tmp_path / "market/bounding_box_test"
    market.mkdir(parents=True)
    for pid in range(8):
        for shot, image in enumerate(sorted(people.glob("train/*"))[4 * pid :][:14]):
            shutil.copy(image, market / f"{pid:04}_c{1 + (shot % 2 if pid < 6 else 0)}s1_{shot:06}_00.jpg")
    tool = ROOT / "tools/make_occluded_market.py", "market", "root"
    python(*tool).succeeds()
    assert sorted(path.name for path in (tmp_path / "root").iterdir()) == [
        "Occluded_Market",
        "Partial_Market",
    ]
    assert all(
        "synthetic" in load_splits(name, tmp_path / "root").notes[0]
        for name in ("occluded_market", "partial_market")
    )
    (tmp_path / "root/Occluded_Market/mine.txt").write_text("notes")
    python(*tool).refuses("Occluded_Market exists")


def test_a_users_config_yaml_is_kept(command, people, trained_run):
    Path("exp").mkdir()
    for text in ("train: {seed: 5}  # mine", (trained_run / "config.yaml").read_text()):
        shutil.rmtree("exp/model", ignore_errors=True)
        Path("exp/config.yaml").write_text(text)
        command(*training(people, "exp", "--config-file", "exp/config.yaml", "train.max_epoch", 1)).succeeds()
        assert (
            Path("exp/config.yaml").read_text() == text
            and "max_epoch: 1" in Path("exp/config-2.yaml").read_text()
        )


def test_a_run_that_saves_nothing_leaves_anothers_settings_and_a_cpu_run_records_what_was_asked(
    command, people, trained_run
):
    Path("run").mkdir()
    shutil.copy(trained_run / "config.yaml", "run")  # as while that run is in its first epoch
    command(*training(people, "run", "train.lr", 1e30)).refuses("not finite")
    assert Path("run/config.yaml").read_text() == (trained_run / "config.yaml").read_text()
    assert "use_gpu: true" in Path("run/config.yaml").read_text()


@pytest.mark.parametrize("away", ["link", "mount", "files"])
def test_an_index_keeps_the_entries_of_a_disk_that_is_away(command, indexed, people, away):
    disk = shutil.copytree(people / "query", Path("disk").absolute())
    if away == "files":
        for image in disk.iterdir():
            Path("set/gallery", f"far-{image.name}").symlink_to(image)
    else:
        Path("set/gallery/far").symlink_to(disk)
    assert "6 new" in command("index", "m.pth", "set/gallery").succeeds().out
    disk.rename("elsewhere")
    if away == "mount":
        disk.mkdir()
    command("index", "m.pth", "set/gallery").refuses("far", "6 earlier entries are kept")
    assert len(Gallery("gallery.db")) == 24
    Path("elsewhere").rename(disk)
    assert "0 new or changed, 24 unchanged" in command("index", "m.pth", "set/gallery").succeeds().out


def test_scratch_files_of_killed_commands_go_with_the_next_run(command, indexed):
    dead = 2**22 + 5  # above Linux's highest process id
    gone, kept = (
        [f".other.{dead}.msga.part", f".f.npz.{dead}.part"],
        [f".a.{os.getppid()}.msga.part", f".film.{dead}.part"],
    )
    for name in gone + kept:
        Path(name).write_text("half")
    command("embed", "m.pth", "set/query", "--output", "f.npz").succeeds()
    assert sorted(path.name for path in Path().glob(".*.part")) == kept


def test_resuming_passes_over_a_damaged_newest_checkpoint_and_keeps_it(command, people, trained_run):
    shutil.copytree(trained_run, "run")
    Path("run/history.json").unlink()
    Path("run/model/model.pth.tar-2").write_bytes(b"PK cut off")
    out = command(*training(people, "run", "model.resume", "auto")).succeeds().out
    assert "model.pth.tar-2 is damaged" in out and Path("run/model/model.pth.tar-2.damaged-1").exists()
    assert_same_weights(saved("run"), saved(trained_run))


def test_a_shared_checkpoint_and_pages_hold_no_private_path(command, people, trained_run, tmp_path):
    checkpoint = trained_run / "model/model.pth.tar-2"
    command("export", checkpoint, "--output", "m.pth").succeeds()
    shared = torch.load("m.pth")
    assert not shared.keys() & {"optimizer", "history"} and "classifier.weight" not in shared["state_dict"]
    assert Path("m.pth").stat().st_size < checkpoint.stat().st_size / 2.5
    command("explain", checkpoint, next((people / "query").iterdir())).succeeds()
    command("occlusion", checkpoint, "-t", f"mine={people}", "--queries", 1).succeeds()
    command("compare", checkpoint, "-t", f"mine={people}").succeeds()
    for path in ("m.pth", "explain/explain.html", "occlusion/occlusion.html", "compare/compare.md"):
        assert os.fsencode(tmp_path.parent) not in Path(path).read_bytes()
    command(*scoring(people, "m.pth")).succeeds()


def test_a_failed_allocation_or_a_missing_device_or_package_is_one_message(command, indexed, monkeypatch):
    for device in ("mps", "xpu", "meta", "cuda:99"):
        if not (device == "mps" and torch.mps.is_available()):
            command("embed", "m.pth", "set/query", "--device", device).refuses(device)
    monkeypatch.setattr("torchreid_msga.cli.inference.embed_folder", lambda *_: torch.empty(2**58))
    command("embed", "m.pth", "set/query").refuses("out of memory")
    for name in (
        "cuhk03_release/cuhk-03.mat",
        "cuhk03_new_protocol_config_detected.mat",
        "cuhk03_new_protocol_config_labeled.mat",
    ):
        Path("root/cuhk03", name).parent.mkdir(parents=True, exist_ok=True)
        Path("root/cuhk03", name).touch()
    monkeypatch.setitem(sys.modules, "h5py", None)
    command("data", "check", "cuhk03", "--root", "root").refuses("pip install h5py")


def test_a_pipe_named_like_an_image_does_not_block(command, indexed):
    os.mkfifo("set/gallery/0013_c1s1_x.jpg")
    for words in (
        "index m.pth set/gallery",
        "embed m.pth set/gallery",
        "data check mine=set",
        "compare m.pth -t mine=set",
    ):
        outcome = command(*words.split()).refuses()
        assert "0013_c1s1_x.jpg" in outcome.out + outcome.err


def test_the_version(command, capsys):
    with pytest.raises(SystemExit):
        command("--version")
    assert capsys.readouterr().out.split()[1] in (ROOT / "CHANGELOG.md").read_text()
