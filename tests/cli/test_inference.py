import csv
import io
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.inference.support import write_checkpoint, write_osnet
from torchreid_msga.inference import Extractor


@pytest.fixture
def indexed(command, people):
    """A working folder with model.pth, crops/ and their gallery.db. Returns one of the crops."""
    shutil.copytree(people / "gallery", "crops")
    assert "18 new" in command("index", write_checkpoint(Path("model.pth")), "crops").succeeds().out
    return sorted(Path("crops").iterdir())[5]


def test_embed_writes_features_and_paths(command, people):
    command("embed", write_checkpoint(Path("m.pth")), people / "query", "--output", "out/f.npz").succeeds()
    with np.load("out/f.npz", allow_pickle=False) as file:
        assert list(file["paths"]) == sorted(map(str, (people / "query").iterdir()))
        np.testing.assert_allclose(file["features"], Extractor("m.pth")(file["paths"]), atol=1e-5)


def test_every_format_holds_the_same_matches(command, indexed, people):
    search = ["search", "gallery.db", indexed, people / "query", "--top", 3]
    records = json.loads(command(*search, "--format", "json", "--picture", "found.png").succeeds().out)
    assert len(records) == 7 and Image.open("found.png").height > 7 * 192
    assert records[0]["matches"][0] == {
        "rank": 1,
        "path": str(indexed.resolve()),
        "similarity": pytest.approx(1, abs=1e-5),
    }
    flat = [{"query": record["query"], **match} for record in records for match in record["matches"]]
    assert command(*search, "--output", "found.csv").succeeds().out == ""
    with Path("found.csv").open(newline="") as file:
        assert list(csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC)) == flat
    table = [line.split()[2] for line in command(*search).out.splitlines() if line[:6].strip().isdigit()]
    assert table == [match["path"] for match in flat]
    assert len(json.loads(command(*search, "--format", "json", "--rerank").out)[0]["matches"]) == 3


def test_odd_names_stay_text(command, indexed):
    names = ["=1+1.jpg", '@a,"b"\n\x1b[2J.jpg', os.fsdecode(b"caf\xe9.jpg")]
    for name in names:
        shutil.copy(indexed, name), shutil.copy(indexed, Path("crops", name))
    command("index", "model.pth", "crops").succeeds()
    search = ["search", "gallery.db", *names, "--top", 4]
    cells = list(csv.reader(io.StringIO(command(*search, "--format", "csv").succeeds().out)))
    assert len(cells) == 13 and all(row[0][0] == row[2][0] == "/" for row in cells[1:])
    assert "\x1b" not in command(*search, "--picture", "found.png").succeeds().out
    found = json.loads(command(*search, "--format", "json").out)[0]["matches"]
    assert {Path(match["path"]).name for match in found} == {indexed.name, *names}


def test_an_index_keeps_its_model_when_the_checkpoint_moves_or_is_trained_on(command, indexed):
    search = ["search", "gallery.db", indexed, "--top", 3]
    before = command(*search).succeeds().out
    Path("model.pth").rename("moved.pth")
    assert command(*search).out == command(*search, "--checkpoint", "moved.pth").out == before
    assert "0 new" in command("index", "model.pth", "crops").succeeds().out

    write_checkpoint(Path("model.pth"), seed=1)
    assert command(*search).out == before
    command(*search, "--checkpoint", "model.pth").refuses("another model")
    shutil.copy(indexed, "crops/new.jpg")
    assert "keeps the model" in command("index", "model.pth", "crops").succeeds().out
    assert command(*search).out.count("1.0000") >= 2 and "new.jpg" in command(*search).out
    assert "0 new" in command("index", "moved.pth", "crops").out


def test_torchreids_own_checkpoint_needs_its_name_once(command, people):
    command("index", write_osnet("osnet.pth"), people / "query").refuses("osnet.pth", "name")
    command("index", "osnet.pth", people / "query", "--model", "osnet_x0_25").succeeds()
    assert "1.0000" in command("search", "gallery.db", next((people / "query").iterdir())).succeeds().out
    command("export", "osnet.pth", "--model", "osnet_x0_25", "--int8").refuses("--int8")


def test_bad_input_is_named_and_costs_nothing(command, indexed):
    Path("crops/broken.jpg").write_text("not an image")
    outcome = command("index", "model.pth", "crops").refuses("unreadable")
    assert "broken.jpg" in outcome.err and "holds 18 images" in outcome.out
    command("embed", "model.pth", "crops").refuses("broken.jpg")
    command("embed", "model.pth", "crops", "--output", "model.pth").refuses(".npz")
    command("embed", "model.pth", "nowhere").refuses("nowhere")
    command("embed", "model.pth", "crops", "--batch-size", 0).refuses("batch_size")
    command("export", "model.pth", "--output", "model.pth").refuses("model.pth exists")
    command("export", "model.pth", "--output", "model.txt").refuses(".onnx")
    command("search", "missing.db", indexed).refuses("missing.db")
    command("search", "gallery.db", "missing.jpg").refuses("missing.jpg")
    command("search", "gallery.db", indexed, "--top", 0).refuses("top")
    command("search", "gallery.db", indexed, "--output", "gallery.db").refuses("gallery.db")
    command("search", "gallery.db", indexed, "--picture", indexed).refuses(indexed)
    assert sorted(path.name for path in Path().iterdir()) == ["crops", "gallery.db", "model.pth"]
    command("search", "gallery.db", indexed).succeeds()
