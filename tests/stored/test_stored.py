"""Files that release 0.1.0 wrote. The archives hold drawn people with their saved split, and for each of two
models the checkpoint of a run's first epoch and an index. Large tensors were rounded to make them
compress."""

import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from tests.support import results, saved, scoring
from torchreid_msga import Extractor
from torchreid_msga.inference import Gallery

HELD_OUT = {"0001", "0010", "0013", "0014", "0015", "0020", "0021"}


@pytest.fixture(params=["paper", "parts"])
def checkpoint(request, command):
    for name in ("people", request.param):
        with zipfile.ZipFile(Path(__file__).with_name(f"{name}.zip")) as archive:
            archive.extractall()
    return Path(request.param, "model.pth.tar-1")


def test_the_checkpoint_gives_the_fingerprint_and_features_in_its_index(checkpoint):
    gallery, extractor = Gallery(checkpoint.with_name("gallery.db")), Extractor(checkpoint, "cpu")
    assert extractor.fingerprint == gallery.about.fingerprint and gallery.visibility is None
    np.testing.assert_allclose(
        extractor(Path("people", name) for name in gallery.names), gallery.features, atol=1e-4
    )


def test_the_index_is_searched_and_updated_and_then_carries_its_model(command, checkpoint):
    index, query = checkpoint.with_name("gallery.db"), next(Path("people/0002").iterdir())
    before, untouched = Gallery(index), index.read_bytes()
    command("search", index, query).refuses("--checkpoint")
    assert query.name in command("search", index, query, "--checkpoint", checkpoint).succeeds().out
    assert index.read_bytes() == untouched

    shutil.copy(query, "people/0002/new.jpg")
    assert (
        "1 new or changed, 46 unchanged"
        in command("index", checkpoint, "people", "--output", index).succeeds().out
    )
    after = Gallery(index)
    assert after.names[:46] == before.names and np.array_equal(after.features[:46], before.features)
    checkpoint.unlink()
    assert "new.jpg" in command("search", index, query).succeeds().out
    with closing(sqlite3.connect(index)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)


def test_the_run_resumes_on_the_same_people(command, checkpoint):
    split = Path("people/split-3.json").read_bytes()
    out = command("train", "model.resume", checkpoint, "data.save_dir", "run").succeeds().out
    assert "Training on 26 images of 12 identities" in out and "epoch: [1/2]" not in out
    assert [row["epoch"] for row in saved("run")["history"]] == [1, 2]
    assert Path("people/split-3.json").read_bytes() == split


@pytest.mark.parametrize("split_id", [3, 0])
def test_only_the_people_of_its_own_test_split_are_scored(command, checkpoint, split_id):
    command(*scoring("people", checkpoint, "data.split_id", split_id)).succeeds()
    images = sum(len(list(Path("people", name).iterdir())) for name in HELD_OUT)
    assert results()["folder"]["queries"] + results()["folder"]["gallery"] == images
