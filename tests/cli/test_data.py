import io
import shutil
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import gdown
import pytest

from torchreid_msga.cli import main
from torchreid_msga.data.datasets import load_splits
from torchreid_msga.data.synthetic import draw_dataset

MARKET = [
    "Market-1501-v15.09.15/bounding_box_train/0002_c1s1_000451_03.jpg",
    "Market-1501-v15.09.15/query/0001_c1s1_001051_00.jpg",
    "Market-1501-v15.09.15/bounding_box_test/0001_c2s1_000301_00.jpg",
]


def zipped(names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(name, name)
    return buffer.getvalue()


def tarred(names):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name in names:
            archive.addfile(tarfile.TarInfo(name))
    return buffer.getvalue()


@pytest.fixture
def run(capsys):
    def run_data(*arguments):
        status = main(["data", *map(str, arguments)])
        return status, "".join(capsys.readouterr())

    return run_data


@pytest.fixture
def download(run, tmp_path, monkeypatch):
    """Run `data download` into `tmp_path / "root"`, against a loopback server that answers `body`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def download_from_server(name, body, code=200, missing=0):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(code)
                self.send_header("Content-Length", str(len(body) + missing))
                self.end_headers()
                self.wfile.write(body)

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                url = f"http://127.0.0.1:{server.server_port}/set"
                return run("download", name, "--root", tmp_path / "root", "--url", url)
            finally:
                server.shutdown()

    return download_from_server


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_download_shows_the_terms_and_installs_once(tmp_path, download, pack):
    (tmp_path / "root/market1501").mkdir(parents=True)  # as a failed download of torchreid's leaves it
    status, output = download("market1501", pack(MARKET))
    assert status == 0
    assert output.index("research only") < output.index("is now in")
    assert [path.name for path in (tmp_path / "root").iterdir()] == ["market1501"]
    assert len(load_splits("market1501", tmp_path / "root").train) == 1
    status, output = download("market1501", b"", code=500)
    assert (status, "already in" in output) == (0, True)


def test_one_archive_gives_three_sets_and_replaces_none(tmp_path, download):
    folders = ["OccludedREID/query", "OccludedREID/gallery", "PartialiLIDS/query", "PartialiLIDS/gallery"]
    folders += ["Partial_REID/partial_body_images", "Partial_REID/whole_body_images"]
    body = zipped(f"wrapper/{folder}/001_01.jpg" for folder in folders)
    mine = tmp_path / "root/Partial_REID/mine.txt"
    mine.parent.mkdir(parents=True)
    mine.touch()
    assert download("occluded_reid", body)[0] == 0
    assert len(load_splits("partial_ilids", tmp_path / "root").query) == 1
    status, output = download("partial_reid", body)
    assert (status, "is in the way" in output) == (1, True)
    assert list(mine.parent.iterdir()) == [mine]


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        (b"", {"code": 404}, "404"),
        (zipped(MARKET)[:200], {"missing": 100}, "Cannot download"),
        (zipped(MARKET)[:200], {}, "whole zip or tar"),
        (zipped(MARKET).replace(b"00.jpgPK", b"11.jpgPK"), {}, "whole zip or tar"),
        (b"<html>Quota exceeded</html>", {}, "whole zip or tar"),
        (zipped(MARKET[1:]), {}, "no train images"),
        (zipped(["other/1.jpg", "../../../outside.txt"]), {}, "does not hold market1501"),
        (tarred([*MARKET, "../../../outside.txt"]), {}, "unsafe"),
    ],
    ids=[
        "404",
        "cut off",
        "truncated",
        "damaged",
        "web page",
        "incomplete",
        "other set",
        "leaves its folder",
    ],
)
def test_a_failed_download_leaves_nothing(tmp_path, download, body, options, message):
    status, output = download("market1501", body, **options)
    assert status == 1
    assert message in output
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("occluded_duke", "withdrawn"),
        ("p_dukemtmc", "withdrawn"),
        ("dukemtmcreid", "withdrawn"),
        ("msmt17", "no download"),
        ("market", "Did you mean 'market1501'"),
    ],
)
def test_other_sets_are_never_fetched(download, monkeypatch, name, message):
    monkeypatch.setattr(gdown, "download", lambda *args, **kwargs: pytest.fail("fetched"))
    status, output = download(name, b"")
    assert status == 1
    assert message in output


def test_check_passes_a_sound_set_and_lists_unmatched_queries(tmp_path, run):
    draw_dataset(tmp_path, train_ids=3, test_ids=2, shots=4)
    for path in tmp_path.glob("gallery/0005*"):
        path.unlink()
    status, output = run("check", "folder", "--root", tmp_path)
    assert status == 0
    assert "train 3 12 3 query 2 2 2 gallery 1 3 3" in " ".join(output.split())
    assert f"Queries without a match: 1\n  {next(tmp_path.glob('query/0005*'))} (0005)" in output


def test_check_lists_bad_files_and_leaks_and_fails(tmp_path, run):
    draw_dataset(tmp_path, train_ids=3, test_ids=2, shots=4)
    cut, moved = sorted(tmp_path.glob("train/0002*"))[:2]
    cut.write_bytes(cut.read_bytes()[:1500])
    moved.rename(tmp_path / "gallery" / moved.name)
    (tmp_path / "train/0001_c1_gone.jpg").symlink_to(tmp_path / "gone.jpg")
    copied = next(tmp_path.glob("query/0004*"))
    shutil.copy(copied, tmp_path / "train/0001_c1_copy.jpg")
    status, output = run("check", "folder", "--root", tmp_path)
    assert status == 1
    assert "Unreadable files: 2" in output
    assert f"Cannot read image {cut}" in output
    assert "Identities shared between training and test: 1\n  0002" in output
    assert f"Test images copied in training: 1\n  {copied}" in output


def test_check_fails_on_an_empty_split(tmp_path, run):
    draw_dataset(tmp_path, train_ids=2, test_ids=2, shots=2)
    shutil.rmtree(tmp_path / "query")
    status, output = run("check", "folder", "--root", tmp_path)
    assert status == 1
    assert f"no query images in {tmp_path / 'query'}" in output
