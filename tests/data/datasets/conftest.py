import itertools

import pytest
from PIL import Image


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def put(tmp_path):
    """Write tiny images, each unlike any other, at paths under `tmp_path`."""
    counter = itertools.count()

    def write(*names):
        for name in names:
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (4, 8), next(counter)).save(path, "PNG")

    return write


@pytest.fixture
def matches():
    """For each query, the gallery paths that torchreid's rule counts as right."""

    def find(splits):
        return [
            [g.path for g in splits.gallery if g.pid == q.pid and g.camid != q.camid] for q in splits.query
        ]

    return find
