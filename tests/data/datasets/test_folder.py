import shutil
from pathlib import Path

import pytest

from torchreid_msga.data.datasets import holdout, load_splits
from torchreid_msga.errors import UserError


def people(folder, names, files=("1.jpg", "2.jpg", "3.jpg")):
    return [f"{folder}/{name}/{file}" for name in names for file in files]


def labels(splits):
    return [[record[1:] for record in split] for split in (splits.train, splits.query, splits.gallery)]


def trained(splits):
    return {Path(record.path).parent.name for record in splits.train}


def test_identities_are_any_strings_and_training_ids_have_no_gaps(tmp_path, put):
    put(*people("train", ["40", "7", "Zoë Ng"], ["1.jpg"]), *people("Query", ["=a, b"], ["q.PNG"]))
    put(*people("gallery", ["=a, b", "李"], ["g.webp"]), "train/7/._1.jpg", "train/__MACOSX/7/1.jpg")
    splits = load_splits("folder", tmp_path)
    assert labels(splits) == [[(0, 0), (1, 0), (2, 0)], [(0, 0)], [(0, 1), (1, 1)]]
    assert Path(splits.train[0].path).parent.name == "7"
    assert (splits.identities, splits.cameras) == ({0: "=a, b", 1: "李"}, [])


@pytest.mark.parametrize(
    "pattern",
    ["{0}_c{1}s1_01.jpg", "{0}_c00{1}.tif", "{0}/x_c{1}_5.jpg", "{0}/cam{1}/a.jpg", "Camera {1}/{0}/a.jpg"],
)
def test_layouts_with_cameras_agree(tmp_path, put, pattern):
    shots = {"train": [("al_b", 1), ("cy", 4)], "query": [("di", 1)], "gallery": [("di", 1), ("di", 2)]}
    put(*(f"{split}/{pattern.format(*shot)}" for split in shots for shot in shots[split]))
    splits = load_splits("folder", tmp_path)
    assert labels(splits) == [[(0, 0), (1, 2)], [(0, 0)], [(0, 0), (0, 1)]]
    assert (splits.cameras, splits.identities, splits.notes) == (["c1", "c2", "c4"], {0: "di"}, [])


def test_order_does_not_depend_on_the_file_format(tmp_path, put):
    put("a/train/p/x.tif", "a/train/p/x.2.jpg", "b/train/p/x.jpg", "b/train/p/x.2.tif")
    for root in "ab":
        train = load_splits("folder", tmp_path / root, need=("train",)).train
        assert [Path(record.path).stem for record in train] == ["x", "x.2"]


def test_junk_is_left_out(tmp_path, put):
    put("query/1_c1.jpg", "bounding_box_test/1_c2.jpg", "bounding_box_test/-1_c2.jpg")
    splits = load_splits("folder", tmp_path)
    assert len(splits.gallery) == 1
    assert "1 images of identity -1" in splits.notes[0]


@pytest.mark.parametrize(("camera", "note"), [("_c2", "one camera"), ("", "no cameras")])
def test_without_a_second_camera_only_copies_are_filtered(tmp_path, put, matches, camera, note):
    put("train/t/a_c1.jpg" if camera else "train/t/a.jpg")
    put(*people("query", "p", [f"a{camera}.jpg", f"b{camera}.jpg"]), f"gallery/p/c{camera}.jpg")
    copy = shutil.copy(tmp_path / f"query/p/a{camera}.jpg", tmp_path / f"gallery/p/d{camera}.jpg")
    splits = load_splits("folder", tmp_path)
    other = splits.gallery[0].path
    assert matches(splits) == [[other], [other, str(copy)]]
    assert splits.notes[0].startswith(f"{note}: scored without the same-camera filter")
    assert {splits.camera_of(r) for r in splits.query + splits.gallery} == {camera[1:] or None}


def test_images_without_a_camera_escape_the_filter(tmp_path, put, matches):
    put(
        *people("query", "p", ["a_c1.jpg", "b.jpg"]),
        *people("gallery", "p", ["c_c1.jpg", "d_c2.jpg", "e.jpg"]),
    )
    splits = load_splits("folder", tmp_path)
    assert [[Path(path).name[0] for path in found] for found in matches(splits)] == [list("de"), list("cde")]


def test_the_domain_survives_a_move_and_differs_between_users(tmp_path, put):
    put(*people("mine/train", "ab"), *people("theirs/train", "ab"))

    def domain(root):
        return load_splits("folder", tmp_path / root, need=("train",)).domain

    mine = domain("mine")
    (tmp_path / "mine").rename(tmp_path / "moved")
    assert domain("moved") == mine != domain("theirs")


@pytest.mark.parametrize(
    ("train", "test", "shared", "note"),
    [
        (["ann", "bo"], ["bo", "cy"], ["bo"], "leak: 1 identities"),
        (["1", "2", "3"], ["3", "4"], ["3"], "leak: 1 identities"),
        (["0", "1", "2"], ["0", "1"], [], "possible leak"),
        (["Ann"], ["ann"], [], "taken as different identities"),
    ],
)
def test_leaks_are_told_from_numbering_by_split(tmp_path, put, train, test, shared, note):
    put(*people("train", train), *people("test", test))
    splits = load_splits("folder", tmp_path)
    assert splits.shared == shared
    assert any(line.startswith(note) for line in splits.notes)


def test_a_copied_image_shows_that_equal_numbers_are_one_person(tmp_path, put):
    put(*people("train", "01"), *people("test", "01"))
    shutil.copy(tmp_path / "train/1/1.jpg", tmp_path / "test/1/4.jpg")
    assert load_splits("folder", tmp_path).shared == ["0", "1"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["train/a/1.jpg", "query/b/1.jpg"], r"no gallery images in .*gallery"),
        (["notes.txt"], r"no train images in .*train"),
        (["set/train/a/1.jpg", "set/query/b/1.jpg"], r"deeper, in .*set\."),
        (["train/set/a/1.jpg", "train/set/b/1.jpg"], r"deeper, in .*train/set\."),
        (["jpg/1_c1.jpg", "jpg/1_c2.jpg", "jpg/2_c1.jpg"], r"deeper, in .*jpg\."),
        (
            ["train/0001_c1s1_01_00.jpg", "train/0001_c2_f0046182.jpg"],
            "1 named like Market.*1 named like Duke",
        ),
        (["train/a/1.jpg", "train/a/2.jpg", "train/1_c1.jpg"], "2 in identity folders.*1 outside"),
        (["train/1_c1.jpg", "train/IMG_3.jpg"], "1 of the 2 images.*IMG_3.jpg"),
        (["train/a/1.jpg", "train/a/2.HEIC"], "1 of the 2 images.*2.HEIC"),
        (["query/a/1.jpg", "probe/a/1.jpg"], "could be the query split"),
        (people(".", "abc"), "9 images of 3 identities"),
    ],
)
def test_bad_folders_are_refused_with_counts_or_paths(tmp_path, put, files, message):
    put(*files)
    with pytest.raises(UserError, match=message):
        load_splits("folder", tmp_path)


def test_the_made_split_is_seeded_disjoint_and_leaves_each_query_a_match(tmp_path, put, matches):
    put(*people(".", range(30), [f"{i}_c{1 + (i > 7)}.jpg" for i in range(10)]))
    splits = load_splits("folder", tmp_path)
    assert trained(splits).isdisjoint(splits.identities.values())
    assert len({record.path for record in splits.train + splits.query + splits.gallery}) == 300
    assert 2 <= len(splits.identities) <= 15
    assert all(matches(splits))
    assert {record.pid for record in splits.query} == set(splits.identities)
    assert not (tmp_path / "split-0.json").exists()
    assert load_splits("folder", tmp_path) == splits
    assert load_splits("folder", tmp_path, split_id=1).identities != splits.identities


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_adding_images_moves_no_identity(tmp_path, put, monkeypatch, read_only, seed):
    writer = holdout.write_text

    def refuse(path, *rest):  # file modes do not stop root, who runs the tests in many containers
        if path.is_relative_to(tmp_path):
            raise UserError("read-only")
        return writer(path, *rest)

    if read_only:
        monkeypatch.setattr(holdout, "write_text", refuse)
    put(*people(".", "abcd"), *people(".", "efghijkl", ["1.jpg"]))
    before = load_splits("folder", tmp_path, split_id=seed, use="both")
    assert (tmp_path / f"split-{seed}.json").exists() != read_only
    put(*people(".", "efghijkl", ["2.jpg"]), *people(".", range(20)))
    after = load_splits("folder", tmp_path, split_id=seed, use="both")
    assert trained(before) <= trained(after)
    assert set(before.identities.values()) <= set(after.identities.values())


def test_a_damaged_saved_split_is_not_replaced(tmp_path, put):
    put(*people(".", "abcd"))
    (tmp_path / "split-0.json").write_text("{")
    with pytest.raises(UserError, match=r"split-0\.json"):
        load_splits("folder", tmp_path)
    assert (tmp_path / "split-0.json").read_text() == "{"
