import unicodedata

import pytest

from torchreid_msga.data.datasets import load_splits
from torchreid_msga.errors import UserError

HEADER = "path,identity,camera,split\n"
ROWS = """\
img/a 1.jpg,Zoë,1,train
img/b.jpg,12,2,train
img/é.jpg,Noé,1,query
img/d.jpg,Noé,2,gallery
img/e.jpg,7,1,gallery
"""
CLEAN = HEADER + ROWS


@pytest.fixture
def load(tmp_path, put):
    put(*(row.split(",")[0] for row in ROWS.splitlines()))

    def load_text(text, encoding="utf-8"):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return load_splits("folder", tmp_path / "labels.csv")

    return load_text


def test_a_clean_table(tmp_path, load):
    splits = load(CLEAN)
    assert splits.train == [(str(tmp_path / "img/b.jpg"), 0, 1), (str(tmp_path / "img/a 1.jpg"), 1, 0)]
    assert splits.query == [(str(tmp_path / "img/é.jpg"), 1, 0)]
    assert (splits.cameras, splits.identities, splits.notes) == (["1", "2"], {0: "7", 1: "Noé"}, [])
    assert load_splits("folder", tmp_path).gallery == splits.gallery


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace("\n", "\r"), "utf-8"),
        (CLEAN.replace(",", ";").replace("/", "\\"), "cp1252"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        ("sep=;\n" + CLEAN.replace(",", ";"), "utf-8"),
        ("Our people,,,\n,,,\n" + CLEAN + ",,,\n\n", "utf-8"),
        ("Image Path,Person ID,Cam,Split\n" + ROWS.replace("train", "Train"), "utf-8"),
        (CLEAN.replace(",", " , ").replace("\n", ",,\n"), "utf-8"),
        (CLEAN.replace("Noé", '"Noé"').replace(",2,", ",2.0,"), "utf-8"),
        (HEADER + "".join(reversed(ROWS.splitlines(keepends=True))) + CLEAN, "utf-8"),
        (unicodedata.normalize("NFD", CLEAN), "utf-8"),
        (ROWS, "utf-8"),
    ],
)
def test_a_table_as_people_save_it_equals_the_clean_one(load, text, encoding):
    assert load(text, encoding) == load(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("identity", "who", "no header with the columns 'path' and 'identity'"),
        (",12,", ",,", "line 3: the identity is empty"),
        ("2,train", "2,", "line 3: the split is empty"),
        ("query", "qeury", "line 4: .*Did you mean 'query'"),
        ("d.jpg", "x.jpg", r"1 of the 5 images.*x\.jpg' \(line 5\)"),
        ("e.jpg", "d.jpg", "line 6: .*other labels on line 5"),
        ("Zoë", "Ng, Zoë", "line 2: 5 cells"),
        (",12,", ",1.23457E+11,", "line 3: .*rounded"),
        (ROWS, "", "no rows"),
        ("query", "gallery", "no query images among the rows"),
    ],
)
def test_a_bad_table_names_the_line_and_the_cause(load, old, new, message):
    with pytest.raises(UserError, match=message):
        load(CLEAN.replace(old, new))


def test_one_file_may_be_query_and_gallery(load, matches):
    splits = load("path,identity,split\nimg/b.jpg,p,query\nimg/b.jpg,p,gallery\nimg/d.jpg,p,gallery\n")
    assert matches(splits) == [[splits.gallery[1].path]]


def test_a_made_split_outlives_a_spreadsheet_dropping_zeros(tmp_path, put):
    put(*(f"{i}.jpg" for i in range(24)))

    def load_with(width):
        rows = "".join(f"{i}.jpg,{i // 2:0{width}}\n" for i in range(24))
        (tmp_path / "labels.csv").write_text("path,identity\n" + rows)
        splits = load_splits("folder", tmp_path, use="both")
        return splits.train, splits.query, splits.gallery

    assert load_with(4) == load_with(1)
    assert (tmp_path / "labels-split-0.json").exists()


@pytest.mark.parametrize("per_split", [False, True])
def test_splits_may_come_from_folders_or_file_names(tmp_path, put, per_split):
    for split, name in {"train": "a", "query": "b", "gallery": "b"}.items():
        put(f"{split}/1.jpg")
        with (tmp_path / f"{split if per_split else 'labels'}.csv").open("a") as file:
            file.write(f"path,identity\n{split}/1.jpg,{name}\n")
    splits = load_splits("folder", tmp_path)
    assert [splits.train[0].path, splits.query[0].path] == [
        f"{tmp_path}/{s}/1.jpg" for s in ("train", "query")
    ]


@pytest.mark.parametrize("spelling", ["1\xa0001", '"1,001"', "１００１", "1001.0", "1001\u200b"])
def test_a_formatted_number_is_the_same_identity(load, spelling):
    assert load(CLEAN.replace("Noé,1", f"{spelling},1").replace("Noé", "1001")).identities == {
        0: "7",
        1: "1001",
    }


@pytest.mark.parametrize("placeholder", ["", "N/A", "nan"])
def test_a_placeholder_is_no_camera(load, placeholder):
    splits = load(CLEAN.replace("7,1", f"NA,{placeholder}"))
    assert (splits.cameras, splits.identities[0], splits.camera_of(splits.gallery[0])) == (
        ["1", "2"],
        "NA",
        None,
    )
