import numpy as np
import pytest

from torchreid_msga.inference import Gallery, update_index
from torchreid_msga.inference import gallery as module
from torchreid_msga.metrics import re_rank


@pytest.fixture(scope="module")
def gallery(extractor, people, tmp_path_factory):
    index = tmp_path_factory.mktemp("gallery") / "index"
    update_index(extractor, people / "train", index)
    return Gallery(index, device="cpu")


def rows(gallery, hits):
    return [gallery.names.index(hit.path.name) for hit in hits]


@pytest.mark.parametrize("top", [3, 100])
def test_search_is_a_sort_by_cosine(gallery, extractor, people, monkeypatch, top):
    monkeypatch.setattr(module, "_QUERIES", 4)
    queries = sorted((people / "query").iterdir())
    cosines = extractor(queries) @ extractor(people / "train" / name for name in gallery.names).T
    for hits, expected in zip(gallery.search(queries, top), cosines, strict=True):
        np.testing.assert_allclose([hit.similarity for hit in hits], -np.sort(-expected)[:top], atol=1e-5)
        np.testing.assert_allclose([hit.similarity for hit in hits], expected[rows(gallery, hits)], atol=1e-5)


@pytest.mark.parametrize("shortlist", [30, 300])
def test_each_query_is_re_ranked_alone_within_its_shortlist(
    gallery, extractor, people, monkeypatch, shortlist
):
    monkeypatch.setattr(module, "SHORTLIST", shortlist)
    queries = extractor(sorted((people / "query").iterdir()))
    found = gallery.search_features(queries, 10, rerank=True)
    for query, hits in zip(queries, found, strict=True):
        near = np.argsort(-gallery.features @ query)[:shortlist]
        assert (
            rows(gallery, hits)
            == near[re_rank(query[None], gallery.features[near])[0].argsort()[:10]].tolist()
        )
    assert found != gallery.search_features(queries, 10)
