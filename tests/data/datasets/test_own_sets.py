import numpy as np
import pytest
from PIL import Image

from torchreid_msga.data.check import check_splits
from torchreid_msga.data.datasets import load_splits
from torchreid_msga.data.images import list_images, read_image
from torchreid_msga.errors import UserError
from torchreid_msga.report.pictures import save_picture


def test_a_pattern_gives_identities_and_cameras_and_two_cameras_are_scored_against_each_other(tmp_path, put):
    put(*(f"{person:04}{camera:04}.png" for person in range(5) for camera in (1, 2)))
    pattern = "{identity:4}{camera:4}.png"
    splits = load_splits(f"viper={tmp_path / pattern}", use="test")
    assert splits == load_splits(
        "viper", sets={"viper": {"path": str(tmp_path), "pattern": pattern}}, use="test"
    )
    assert splits.name == "viper" and list(splits.identities.values()) == [
        f"{person:04}" for person in range(5)
    ]
    assert [{splits.camera_of(r) for r in side} for side in (splits.query, splits.gallery)] == [
        {"0001"},
        {"0002"},
    ]
    for wrong, message in (
        ("{identity:3}{camera:4}.png", "10 of the 10 images"),
        ("{identity}{camera}.png", "width"),
        ("{id}.png", "once"),
    ):
        with pytest.raises(UserError, match=message):
            load_splits(f"viper={tmp_path / wrong}")


def test_val_is_the_test_split_unless_it_is_somebodys_name(tmp_path, put):
    put(
        *(
            f"{folder}/{name}/{shot}.jpg"
            for folder, names in (("a/train", "xy"), ("a/val", "uv"), ("b", ["Val", "Al"]))
            for name in names
            for shot in "12"
        )
    )
    for root, people in (("a", {"u", "v"}), ("b", {"Val", "Al"})):
        assert set(load_splits("folder", tmp_path / root, use="test").identities.values()) == people


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("day{day}/{person:04}_c{day}s1_000301_00.jpg", "{identity}_c{camera:1}*"),
        ("day{day}/p{person}_c{day}.jpg", "{identity}_c{camera:1}*"),
        ("day{day}/p{person}/1.jpg", "*/{identity}/*"),
    ],
)
def test_folders_that_may_be_days_are_refused_with_the_pattern_that_reads_them(tmp_path, put, name, pattern):
    put(*(name.format(day=day, person=person) for day in range(1, 7) for person in range(1, 4)))
    with pytest.raises(UserError, match="Say which names the person") as error:
        load_splits("folder", tmp_path)
    assert str(tmp_path / pattern) in str(error.value)
    assert len(load_splits(f"mine={tmp_path / pattern}", use="test").identities) == 3


def test_a_report_under_the_root_is_no_person(tmp_path, put):
    put(
        *(
            f"{name}/{place}_c{camera}_1.jpg"
            for name in "abcd"
            for camera, place in enumerate(["door", "yard"])
        )
    )
    before = load_splits("folder", tmp_path, use="test")
    for name in ("log/loss.png", "log/visrank_folder/1.jpg", "a/found.webp"):
        save_picture(Image.new("RGB", (9, 9)), tmp_path / name)
    put("log/report.html")
    assert load_splits("folder", tmp_path, use="test") == before
    put("log/unsigned.png")
    with pytest.raises(UserError, match="holds a report"):
        load_splits("folder", tmp_path)


def test_folders_that_link_to_each_other_are_read_once_and_a_dead_link_is_named(tmp_path, put):
    put(*(f"{n}/a.jpg" for n in range(14)))
    for first in range(14):
        for second in range(14):
            (tmp_path / f"{first}/to-{second}").symlink_to(tmp_path / str(second))
    (tmp_path / "0/up").symlink_to(tmp_path.parent)
    assert list_images(tmp_path) == sorted(tmp_path.glob("*/a.jpg"))
    (tmp_path / "zoe").symlink_to(tmp_path / "unplugged")
    with pytest.raises(UserError, match="zoe leads nowhere"):
        list_images(tmp_path)


def rows(count=200):
    return [f"{n}.jpg,p{n // 4},note" for n in range(count)]


@pytest.mark.parametrize(
    ("header", "changes", "message"),
    [
        ("path,identity,comment", {60: '60.jpg,"p15,note'}, "line 62: a double quote"),
        (
            "path,identity,comment",
            {60: '60.jpg,p15,"6 foot', 90: '90.jpg,p22,2 inches"'},
            "line 62: a double quote",
        ),
        ("path,id,name", {}, "'id' and 'name' could each be the identity"),
        ("file,identity,image", {}, "'file' and 'image' could each be the path"),
        ("path,identity,x1", {}, "only some columns of a box"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, put, header, changes, message):
    put(*(f"{n}.jpg" for n in range(200)))
    (tmp_path / "a.csv").write_text("\n".join([header, *(dict(enumerate(rows())) | changes).values()]))
    with pytest.raises(UserError, match=message):
        load_splits("folder", tmp_path / "a.csv")


@pytest.fixture
def frames(tmp_path):
    """Red is the frame's number, and green and blue are each pixel's column and row."""
    (folder := tmp_path / "seq/img1").mkdir(parents=True)
    y, x = np.mgrid[:120, :200]
    for number in range(1, 65):
        Image.fromarray(np.uint8(np.dstack([0 * x + number, x, y]))).save(
            folder / f"{number:06}.png", compress_level=0
        )
    return folder


def shows(record):
    """The frame, left, top, width and height of a crop."""
    crop = read_image(record.path)
    return *crop.getpixel((0, 0)), *crop.size


@pytest.mark.parametrize(
    ("header", "box"), [("x1;y1;x2;y2", "10;20,2;50;500"), ("left;top;width;height", "10;20;40;480")]
)
def test_a_table_may_give_boxes(frames, header, box):
    lines = [f"000001.png;a;query;{box}", "000001.png;a;gallery;60;0;70;10"]
    (frames / "a.csv").write_text("\n".join([f"path;identity;split;{header}", *lines]))
    assert shows(load_splits("folder", frames / "a.csv").query[0]) == (1, 10, 20, 40, 100)


def test_a_sequence_is_scored_by_the_real_occlusion_protocol(frames):
    def row(frame, person, visibility, height=90, flag=1, kind=1):
        return f"{frame},{person},{10 * person + 1},1,30,{height},{flag},{kind},{visibility}"

    lines = [row(8, 1, 0.5), row(32, 1, 1), row(40, 1, 0.9), row(16, 2, 0.7), row(24, 2, 1)]
    lines += [
        row(9, 3, 1),
        row(8, 4, 0.8),
        row(8, 5, 0.2),
        row(8, 6, 1, height=79),
        row(8, 7, 1, flag=0),
        row(8, 8, 1, kind=7),
    ]
    (truth := frames.with_name("gt") / "gt.txt").parent.mkdir()
    truth.write_text("\r\n".join(lines))
    splits = load_splits(f"mot={frames.parent.parent}", use="test")
    assert [shows(record) for record in splits.query] == [(8, 10, 0, 30, 90), (16, 20, 0, 30, 90)]
    assert [shows(record)[0] for record in splits.gallery] == [32, 40, 24]
    assert check_splits(splits).unmatched == splits.query[1:]  # its only match is 8 frames away

    (frames / "000040.png").unlink()
    with pytest.raises(UserError, match="lacks the frames 40"):
        load_splits(f"mot={frames.parent}")
