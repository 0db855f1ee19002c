import os
from pathlib import Path

import pytest
import torchreid

from torchreid_msga.data.datasets import load_splits
from torchreid_msga.errors import UserError

OCCLUDED, PARTIAL, WHOLE = "occluded_body_images", "partial_body_images", "whole_body_images"
ALL = ("train", "query", "gallery")


def from_environment(variable):
    if variable not in os.environ:
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable])


def put_market(put, home="market1501/Market-1501-v15.09.15"):
    train = ["0002_c1s1_000451_03.jpg", "0007_c2s3_070952_01.jpg", "0007_c6s3_077419_05.jpg"]
    gallery = ["-1_c1s1_000401_03.jpg", "0000_c1s1_000151_01.jpg", "0001_c3s1_000551_00.jpg.jpg", "Thumbs.db"]
    put(*(f"{home}/bounding_box_train/{name}" for name in train))
    put(f"{home}/query/0001_c1s1_001051_00.jpg", *(f"{home}/bounding_box_test/{name}" for name in gallery))


def assert_equals_torchreid(root, **options):
    ours = load_splits("market1501", root, **options)
    theirs = torchreid.data.datasets.Market1501(str(root), verbose=False, **options)
    for split in ALL:
        assert sorted(getattr(ours, split)) == sorted(row[:3] for row in getattr(theirs, split))
    return ours


@pytest.mark.parametrize(
    ("name", "home", "query", "gallery", "file"),
    [
        ("occluded_reid", "Occluded_REID", OCCLUDED, WHOLE, "{0:03}/{0:03}_01.tif"),
        ("occluded_reid", "Occluded_REID", OCCLUDED, WHOLE, "{0:03}/{0:03}_01.jpg"),
        ("occluded_reid", "OccludedREID", "query", "gallery", "{0:03}_01.jpg"),
        ("partial_reid", "Partial_REID", PARTIAL, WHOLE, "{0:03}_001.jpg"),
        ("partial_reid", "Partial-REID_Dataset", PARTIAL, WHOLE, "{0:03}_001.jpg"),
        ("partial_reid_occluded", "Partial_REID", OCCLUDED, WHOLE, "{0:03}_001.jpg"),
        ("partial_ilids", "Partial_iLIDS", "Probe", "Gallery", "{0}.jpg"),
        ("partial_ilids", "Partial_iLIDS", PARTIAL, WHOLE, "{0}.jpg"),
        ("partial_ilids", "PartialiLIDS", "query", "gallery", "{0:03}_1.jpg"),
        ("p_dukemtmc", "P-DukeMTMC-reid", f"test/{OCCLUDED}", f"test/{WHOLE}", "{0:04}/{0:04}_01.jpg"),
    ],
)
def test_sets_without_cameras_keep_every_match(tmp_path, put, name, home, query, gallery, file):
    put(*(f"{home}/{folder}/{file.format(pid)}" for folder in (query, gallery) for pid in (10, 2)))
    splits = load_splits(name, tmp_path)
    assert splits.query == [(str(tmp_path / home / query / file.format(pid)), pid, 0) for pid in (2, 10)]
    assert splits.gallery == [(str(tmp_path / home / gallery / file.format(pid)), pid, 1) for pid in (2, 10)]
    assert (splits.train, splits.cameras, splits.domain) == ([], [], name)
    assert {splits.camera_of(record) for record in splits.query + splits.gallery} == {None}
    assert load_splits(name, tmp_path / home) == splits
    with pytest.raises(UserError, match="no train images"):
        load_splits(name, tmp_path, need=("train",))


def test_p_dukemtmc_trains_on_both_kinds_of_image(tmp_path, put):
    put(*(f"P-DukeMTMC-reID/train/{kind}/{pid}/{pid}_1.jpg" for kind in (OCCLUDED, WHOLE) for pid in (5, 9)))
    assert [record.pid for record in load_splits("p_dukemtmc", tmp_path, need=("train",)).train] == [
        0,
        0,
        1,
        1,
    ]


@pytest.mark.parametrize("options", [{}, {"combineall": True}, {"market1501_500k": True}])
def test_market_equals_torchreids_reader_and_reports_its_counts(tmp_path, put, options):
    put_market(put)
    put("market1501/Market-1501-v15.09.15/images/0000_c5s1_000001_01.jpg")
    splits = assert_equals_torchreid(tmp_path, **options)
    assert "train has 3 images of 2 identities; the published set has 12,936 of 751" in splits.notes[0]
    assert splits.camera_of(splits.query[0]) == splits.cameras[0] == "c1"


def test_real_market_equals_torchreids_reader():
    assert assert_equals_torchreid(from_environment("MSGA_DATA_ROOT")).notes == []


def test_another_sets_files_are_counted_and_refused(tmp_path, put):
    put_market(put, "market1501")
    put("market1501/bounding_box_train/0002_c2_f0046182.jpg")
    with pytest.raises(UserError, match=r"1 of the 4 images in .*bounding_box_train.*0002_c2_f0046182"):
        load_splits("market1501", tmp_path)


def test_a_set_one_folder_too_deep_is_pointed_out(tmp_path, put):
    put(f"Occluded_REID/Occluded_REID/{WHOLE}/001/001_01.tif")
    with pytest.raises(UserError) as error:
        load_splits("occluded_reid", tmp_path)
    assert f"{tmp_path}/OccludedREID/{{query,gallery}}" in str(error.value)
    assert f"--root {tmp_path / 'Occluded_REID'}" in str(error.value)


def test_an_empty_split_names_its_folder(tmp_path, put):
    put(f"Partial_REID/{WHOLE}/001_001.jpg")
    with pytest.raises(UserError, match=f"no query images in .*{PARTIAL}"):
        load_splits("partial_reid", tmp_path)


def test_occluded_duke_from_lists_equals_its_folders(tmp_path, put):
    names = {
        "train": ["0001_c2_f0000001.jpg"],
        "query": ["0005_c1_f0000002.jpg", "0005_c8_f0000003.jpg"],
        "gallery": ["0005_c2_f0000004.jpg", "0005_c8_f0000003.jpg"],
    }
    for folder, split in zip(("bounding_box_train", "query", "bounding_box_test"), ALL):
        put(*(f"a/Occluded_Duke/{folder}/{name}" for name in names[split]))
    duke = "b/dukemtmc-reid/DukeMTMC-reID"
    put(f"{duke}/bounding_box_train/{names['train'][0]}", f"{duke}/bounding_box_train/0002_c1_f0000009.jpg")
    put(f"{duke}/query/{names['query'][0]}", *(f"{duke}/bounding_box_test/{n}" for n in names["gallery"]))
    with pytest.raises(UserError, match=r"train\.list"):
        load_splits("occluded_duke", tmp_path / "b")

    (tmp_path / "b/Occluded_Duke").mkdir()
    for split in ALL:
        (tmp_path / f"b/Occluded_Duke/{split}.list").write_text("\r\n".join(names[split]))
    both = [load_splits("occluded_duke", tmp_path / root) for root in "ab"]
    for split in ALL:
        folders, lists = ([(Path(r.path).name, *r[1:]) for r in getattr(splits, split)] for splits in both)
        assert folders == lists
        assert [row[0] for row in lists] == names[split]

    (tmp_path / duke / "query" / names["query"][0]).unlink()
    with pytest.raises(UserError, match=r"1 of the 2 images in .*query\.list"):
        load_splits("occluded_duke", tmp_path / "b")


def test_real_occluded_duke_lists_give_the_published_size(tmp_path):
    lists = from_environment("MSGA_DUKE_LISTS")
    (tmp_path / "Occluded_Duke").symlink_to(lists)
    names = {split: set((lists / f"{split}.list").read_text().split()) for split in ALL}
    on_disk = (names["train"], names["query"] - names["gallery"], names["gallery"])
    for folder, files in zip(("bounding_box_train", "query", "bounding_box_test"), on_disk):
        (tmp_path / "DukeMTMC-reID" / folder).mkdir(parents=True)
        for name in files:
            (tmp_path / "DukeMTMC-reID" / folder / name).touch()
    splits = load_splits("occluded_duke", tmp_path, need=ALL)
    assert [len(getattr(splits, split)) for split in ALL] == [15_618, 2_210, 17_661]
    assert (splits.notes, len(splits.cameras)) == ([], 8)
    assert len(set(splits.query) & set(splits.gallery)) == 1_870
