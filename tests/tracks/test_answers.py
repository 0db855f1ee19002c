"""Visibility, thresholds, `link` and `group`, on drawn people."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from tests.drawn import PEOPLE, draw_crops, draw_scene, mended, shot
from tests.support import results, scoring, training
from torchreid_msga import Extractor
from torchreid_msga.data.transforms.views import Augmentation
from torchreid_msga.inference import Gallery
from torchreid_msga.models.heads.parts import visible_shares
from torchreid_msga.models.interface import Targets


@pytest.fixture
def model(part_model):
    return part_model


@pytest.fixture
def crops(command):
    return draw_crops()


def test_the_predicted_visibility_follows_the_true_one(model):
    extractor, views = Extractor(model, "cpu"), Augmentation(False, occluded=0.6, partial=0.2).views()
    images = extractor.preprocessing.resize(PEOPLE * 20)
    draws = torch.rand(len(images), views.num_draws, generator=torch.Generator().manual_seed(0))
    (view,) = views(images, draws, images.roll(1, 0))
    true, found = (
        visible_shares(Targets(view.visible[:, 0] / 255, view.frames), 4),
        extractor.describe(view.images),
    )
    assert np.corrcoef(true.mean(1), found.visibility)[0, 1] > 0.15
    assert 0 <= found.part_visibility.min() < found.part_visibility.max() <= 1
    assert found.part_features.shape == (300, 4, 64)
    np.testing.assert_allclose(np.linalg.norm(found.part_features, axis=2), 1, atol=1e-5)


def test_embed_the_index_and_an_export_hold_the_same_visibility(command, model, crops):
    command("index", model, crops).succeeds()
    (crops / "0-0.jpg").rename(crops / "moved.jpg")
    command("index", model, crops).succeeds()
    command("embed", model, crops).succeeds()
    command("export", model, "--visibility", "--pixels", "unit").succeeds()
    gallery, embedded = Gallery("gallery.db"), np.load("features.npz")
    order = [list(embedded["paths"]).index(f"crops/{name}") for name in gallery.names]
    np.testing.assert_allclose(gallery.visibility, embedded["visibility"][order], atol=1e-5)
    exported = Extractor("model.onnx").describe(embedded["paths"])
    for name in ("features", "part_visibility"):
        np.testing.assert_allclose(getattr(exported, name), embedded[name], atol=1e-4)


def test_pages_show_visibility_parts_and_agreement_and_results_hold_the_threshold(
    command, model, crops, people
):
    command("explain", model, crops / "0-0.jpg", crops / "1-0.jpg").succeeds()
    shutil.copytree(people / "train", "all")
    command(*scoring("all", model, "test.report", True)).succeeds()
    for page in ("explain/explain.html", "log/report.html"):
        assert all(
            text in Path(page).read_text("utf-8")
            for text in ("% in sight", ">visibility<", ">parts<", "Which parts agree")
        )
    page = Path("log/report.html").read_text("utf-8")
    assert f"{results()['folder']['threshold']['cosine']:.4f}" in page and "ameras unknown" not in page


@pytest.mark.parametrize("threshold", ["auto", 0.85])
def test_a_stranger_gets_no_match_and_a_folder_can_be_one_query(command, model, crops, threshold):
    command("index", model, crops).succeeds()
    rng = np.random.default_rng(1)
    for person in range(15):
        Path(f"asked/{person:02}").mkdir(parents=True)
        for number in range(2):
            Image.fromarray(shot(person, rng)).save(f"asked/{person:02}/{number}.jpg")
    words = ("search", "gallery.db", "asked", "--pool", "--threshold", threshold)
    found = json.loads(command(*words, "--format", "json", "--picture", "a.png").succeeds().out)
    assert [Path(record["matches"][0]["path"]).name[0] for record in found[:10]] == list("0123456789")
    assert sum(not record["matches"] for record in found[10:]) >= 4
    assert "no match" in command(*words).out and '"","",""' in command(*words, "--format", "csv").out
    command(*words[:-1], 7).refuses("threshold")


def test_group_sorts_crops_into_a_table_that_train_reads(command, model, crops, people):
    Image.fromarray(shot(12, np.random.default_rng(0))).save(crops / "=alone.jpg")
    assert (
        "10 people, and 1 images"
        in command("group", model, crops, "--output", "crops/groups.csv").succeeds().out
    )
    with Path("crops/groups.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len({(row["path"][2], row["identity"]) for row in rows}) == 11 and rows[-1] == {
        "path": "./=alone.jpg",
        "identity": "-1",
    }
    assert Path("crops/groups.html").read_text("utf-8").count("4 images</figcaption>") == 10
    command(*training(people, "run", "data.sources", "found=crops/groups.csv", "-t", "folder")).succeeds()

    Path("crops/groups.csv").write_text("path,identity\n./0-0.jpg,mended by hand\n")
    command("group", model, crops, "--output", "crops/groups.csv").refuses("groups.csv exists")


@pytest.fixture
def scene(command, model):
    return draw_scene(model)


@pytest.mark.parametrize("source", ["frames", "video.avi"])
def test_link_joins_one_person_splits_a_jump_and_never_joins_two_who_are_seen_at_once(
    command, model, scene, source
):
    for _ in range(2):
        assert "1 splits and 1 joins" in command("link", model, source, "tracks.txt").succeeds().out
    assert Path("linked.txt").read_text().splitlines() == list(map(mended, scene))
    changes = json.loads(Path("linked-joins/joins.json").read_text())
    assert (
        changes["splits"] == [{"track": 3, "frame": 41}]
        and Path("linked-joins", changes["joins"][0]["picture"]).exists()
    )
    assert Path("tracks.txt").read_text().splitlines() == scene


def test_link_names_bad_input_and_writes_nothing(command, model, scene):
    for row, mention in (
        ("9,2,1,1,5", "line 4"),
        ("9,x,1,1,5,5,1,-1,-1,-1", "line 4"),
        ("0,2,1,1,5,5,1,-1,-1,-1", "count from 1"),
        ("9,-1,1,1,5,5,1,-1,-1,-1", "no id"),
        (scene[0], "twice"),
        ("90,2,1,1,5,5,1,-1,-1,-1", "ends after 72 frames"),
    ):
        Path("bad.txt").write_text("\n".join([*scene[:3], row, *scene[3:]]))
        command("link", model, "video.avi", "bad.txt").refuses(mention)
    Path("bad.txt").write_text(
        "\n".join(line.replace(",9,", ",900,") for line in scene if not line.startswith("9,"))
    )
    command("link", model, "frames", "bad.txt").refuses("outside the frames")
    command("link", model, "tracks.txt", "tracks.txt").refuses("tracks.txt")
    command("link", model, "frames", "tracks.txt", "--output", "tracks.txt").refuses("is the input")
    command("link", model, "frames", "tracks.txt", "--output", "bad.txt").refuses("bad.txt exists")
    Path("frames/50.jpg").unlink()
    command("link", model, "frames", "tracks.txt").refuses("lacks the frames 50")
    assert not list(Path().glob("*linked*"))
