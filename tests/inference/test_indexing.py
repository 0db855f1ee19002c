import os
import shutil
import signal
import sqlite3
import struct
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from tests.inference.support import write_checkpoint
from torchreid_msga.data.images import list_images
from torchreid_msga.errors import UserError
from torchreid_msga.inference import Extractor, Gallery, Hit, Update, indexing, store, update_index


@pytest.fixture
def index(tmp_path, monkeypatch):
    """Where to build an index, which gets several blocks."""
    monkeypatch.setattr(store, "BLOCK_ROWS", 5)
    monkeypatch.setattr(indexing, "SAVE_SECONDS", 0)
    return tmp_path / "gallery.db"


def assert_current(index, folder, extractor):
    gallery = Gallery(index)
    paths = [gallery.about.folder / name for name in gallery.names]
    assert sorted(paths) == sorted(list_images(folder))
    np.testing.assert_allclose(gallery.features, extractor(paths), atol=1e-5)


def test_only_new_and_changed_files_are_embedded(extractor, crops, index, batch_sizes):
    assert update_index(extractor, crops, index) == Update(added=18)
    files = sorted(crops.iterdir())
    (crops / "é 2").mkdir()
    shutil.copy(files[0], crops / "é 2" / "new.JPG")
    shutil.copy(files[0], files[3])
    os.utime(files[1], (5, 5))
    for file in files[8:16]:
        file.unlink()
    batch_sizes.clear()
    assert update_index(extractor, crops, index) == Update(added=2, unchanged=9, removed=8)
    assert update_index(extractor, crops, index) == Update(unchanged=11)
    assert batch_sizes == [2]
    assert_current(index, crops, extractor)


def test_a_change_that_keeps_size_and_date_is_seen(extractor, crops, index):
    for colour in ("red", "blue"):
        Image.new("RGB", (8, 8), colour).save(crops / "a.bmp")
        os.utime(crops / "a.bmp", (5, 5))
        update_index(extractor, crops, index)
    assert_current(index, crops, extractor)


def test_a_removed_images_feature_leaves_the_file(extractor, crops, index):
    update_index(extractor, crops, index)
    gallery = Gallery(index)
    feature = gallery.features[3].tobytes()
    assert feature in index.read_bytes()
    (crops / gallery.names[3]).unlink()
    update_index(extractor, crops, index)
    assert feature not in index.read_bytes()


def test_unreadable_files_cost_no_others(extractor, crops, index):
    (broken := crops / "0014_broken.jpg").write_bytes(next(crops.iterdir()).read_bytes()[:700])
    (link := crops / "0015_link.jpg").symlink_to("nowhere")
    update = update_index(extractor, crops, index)
    assert update.added == 18
    assert [path.name in str(error) for path, error in zip((broken, link), update.unreadable)] == [True] * 2
    broken.unlink(), link.unlink()
    assert_current(index, crops, extractor)


def test_ctrl_c_keeps_every_finished_batch(extractor, crops, tmp_path, batch_sizes):
    def interrupt(*_):
        if len(batch_sizes) == 3:
            raise KeyboardInterrupt

    with extractor.model.neck.register_forward_hook(interrupt), pytest.raises(KeyboardInterrupt):
        update_index(extractor, crops, tmp_path / "index")
    assert update_index(extractor, crops, tmp_path / "index") == Update(added=10, unchanged=8)


KILLED_WHILE_WRITING = """
import os, signal, sys
from torchreid_msga.inference import Extractor, indexing, store
indexing.SAVE_SECONDS, put = 0, store.Store._put
def put_and_die(self, key, block):
    put(self, key, block)
    if len(block.names) > 8:
        os.kill(os.getpid(), signal.SIGKILL)
store.Store._put = put_and_die
indexing.update_index(Extractor(sys.argv[1], "cpu", batch_size=4), *sys.argv[2:])
"""


def test_a_kill_during_a_write_keeps_the_earlier_ones(extractor, checkpoint, crops, index, python):
    assert python("-c", KILLED_WHILE_WRITING, checkpoint, crops, index).status == -signal.SIGKILL
    assert len(Gallery(index)) == 8
    assert update_index(extractor, crops, index) == Update(added=10, unchanged=8)
    assert_current(index, crops, extractor)


def test_of_two_writers_the_overtaken_one_stops(extractor, checkpoint, crops, index):
    slow = Extractor(checkpoint, "cpu")
    assert slow.dim
    slow.model.neck.register_forward_hook(lambda *_: update_index(extractor, crops, index) and None)
    with pytest.raises(UserError, match="Another process"):
        update_index(slow, crops, index)
    assert_current(index, crops, extractor)


def test_another_model_or_folder_changes_nothing(extractor, people, crops, index, tmp_path):
    update_index(extractor, crops, index)
    before, other = index.read_bytes(), write_checkpoint(tmp_path / "other", seed=1)
    with pytest.raises(UserError, match="another model"):
        update_index(Extractor(other, "cpu"), crops, index)
    with pytest.raises(UserError, match="another model"):
        Gallery(index, other).search(next(crops.iterdir()))
    with pytest.raises(UserError, match="is the index of"):
        update_index(extractor, people / "gallery", index)
    shutil.rmtree(crops)
    with pytest.raises(UserError, match="is the index of"):
        update_index(extractor, people / "query", index)
    crops.mkdir()  # as a drive that is not mounted looks
    with pytest.raises(UserError, match="holds no"):
        update_index(extractor, crops, index)
    assert index.read_bytes() == before


def test_a_moved_folder_is_not_embedded_again(extractor, crops, index, tmp_path):
    update_index(extractor, crops, index)
    moved = shutil.copytree(crops, tmp_path / "moved", copy_function=shutil.copy)
    shutil.rmtree(crops)
    assert update_index(extractor, moved, index) == Update(unchanged=18)
    assert_current(index, moved, extractor)


VERSION_1 = f"""
PRAGMA application_id = 1297303361;
PRAGMA user_version = 1;
CREATE TABLE about (fingerprint TEXT, dim INTEGER, model_name TEXT, checkpoint BLOB, folder BLOB);
CREATE TABLE blocks (id INTEGER PRIMARY KEY, names BLOB, stamps BLOB, features BLOB);
INSERT INTO about VALUES ('f00d', 2, NULL, CAST('/m.pth' AS BLOB), CAST('/crops' AS BLOB));
INSERT INTO blocks VALUES (1, x'{b"a.jpg".hex()}00{"b/é.jpg".encode().hex()}', zeroblob(64),
                           x'{struct.pack("<4f", 1, 0, 0, 1).hex()}');
INSERT INTO blocks VALUES (4, CAST('c.jpg' AS BLOB), zeroblob(32), x'{struct.pack("<2f", -1, 0).hex()}');
"""


def write_database(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def test_a_version_1_index_opens(index):
    write_database(index, VERSION_1)
    gallery = Gallery(index)
    expected = [("a.jpg", 0.75), ("b/é.jpg", 0.5), ("c.jpg", -0.75)]
    hits = [Hit(gallery.about.folder / name, similarity) for name, similarity in expected]
    assert gallery.search_features(np.array([[0.75, 0.5]])) == [hits]
    assert (gallery.about.fingerprint, str(gallery.about.folder)) == ("f00d", "/crops")


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (VERSION_1 + "PRAGMA user_version = 2", "format version 2"),
        ("CREATE TABLE notes (text)", "not a gallery index"),
        (None, "not a gallery index"),
    ],
    ids=["later", "foreign", "text"],
)
def test_other_files_are_refused_and_left_alone(extractor, crops, index, script, message):
    write_database(index, script) if script else index.write_text("my notes " * 50)
    before = index.read_bytes()
    with pytest.raises(UserError, match=message):
        Gallery(index)
    with pytest.raises(UserError, match=message):
        update_index(extractor, crops, index)
    assert index.read_bytes() == before


def test_a_cut_off_index_is_named(extractor, crops, index):
    update_index(extractor, crops, index)
    index.write_bytes(index.read_bytes()[:40_000])
    with pytest.raises(UserError, match=r"gallery\.db is damaged"):
        Gallery(index)
