"""The models in the package. `general_large` downloads its base once."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support import results, scoring
from torchreid_msga import Extractor
from torchreid_msga.checkpoint import bundled
from torchreid_msga.checkpoint.sharing import export_checkpoint
from torchreid_msga.data.synthetic import drawn_people
from torchreid_msga.inference import Gallery

MEGABYTES = {"general": 25, "general_large": 12}


@pytest.mark.parametrize("name", MEGABYTES)
def test_it_is_small_finds_hidden_people_and_says_that_they_are_hidden(name):
    assert bundled.existing(name).stat().st_size <= MEGABYTES[name] * 1e6
    whole = np.stack([person for number, person in enumerate(drawn_people(8)) if number % 4 != 3])
    hidden = whole[:, :, ::-1].copy()
    hidden[:, 80:] = 90, 70, 50
    extractor = Extractor(name)
    gallery, queries = extractor.describe(whole), extractor.describe(hidden)
    assert (queries.features @ gallery.features.T).argmax(axis=1).tolist() == list(range(6))
    # All but one: `general` takes the last person's plain beige skirt for an occluder.
    assert (queries.visibility < gallery.visibility - 0.1)[: -1 if name == "general" else None].all()
    assert (queries.part_visibility[:, -1] < queries.part_visibility[:, 0] - 0.15).all()
    exact = Extractor(name, "cpu", precision="fp32")(whole)
    assert (exact * gallery.features).sum(axis=1).min() > 0.999


def test_the_default_model_is_general():
    people = np.stack(drawn_people(2))
    assert np.array_equal(Extractor()(people), Extractor("general")(people))


@pytest.fixture
def install(monkeypatch, tmp_path):
    """Bundles a checkpoint as `tiny`, in a new place each time, as another release would be."""

    def install(checkpoint):
        monkeypatch.setattr(bundled, "FOLDER", tmp_path / f"site-{len(list(tmp_path.glob('site-*')))}")
        monkeypatch.setattr(bundled, "BUNDLED", ["tiny"])
        export_checkpoint(checkpoint, bundled.FOLDER / "tiny.safetensors")

    return install


def test_a_name_works_wherever_a_checkpoint_is_asked_for(command, install, part_model, people):
    install(part_model)
    query = next((people / "query").iterdir())
    Path("tiny").mkdir()
    for words in (
        ("embed", "tiny", people / "query"),
        ("group", "tiny", people / "query"),
        ("explain", "tiny", query),
        ("export", "tiny", "--output", "shared.pth"),
        ("occlusion", "tiny", "-t", f"drawn={people}", "--queries", 4),
        ("train", "-s", f"drawn={people}", "model.load_weights", "tiny", "train.max_epoch", 1),
        scoring(people, "tiny"),
    ):
        command(*words).succeeds()
    table = command("compare", "tiny", "-t", f"drawn={people}").succeeds().out
    assert f"| `tiny` | {100 * results()['folder']['mAP']:.1f}" in table
    command("embed", "tinny", people).refuses("bundled model: tiny")


def test_a_file_of_that_name_is_used_only_as_a_path(command, install, part_model, trained_run):
    install(part_model)
    shutil.copy(trained_run / "model/model.pth.tar-2", "tiny")
    assert (Extractor("tiny").network.parts, Extractor("./tiny").network.parts) == (4, 0)


def test_an_index_outlives_the_release_whose_model_built_it(
    command, install, part_model, trained_run, people
):
    install(part_model)
    shutil.copytree(people / "query", "crops")
    command("index", "tiny", "crops").succeeds()
    shutil.rmtree(bundled.FOLDER)
    install(trained_run / "model/model.pth.tar-2")
    shutil.copy(new := next((people / "gallery").iterdir()), "crops/new.jpg")
    done = command("index", "tiny", "crops").succeeds()
    assert "1 new or changed" in done.out and "keeps the model" in done.out + done.err
    best = Gallery("gallery.db").search(new)[0][0]
    assert best.path.name == "new.jpg" and best.similarity > 0.999
