import json
import os
import random
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import torch
from bs4 import BeautifulSoup

from tests.support import small_model
from torchreid_msga import metrics
from torchreid_msga.checkpoint import build_model
from torchreid_msga.data.transforms.views import Views
from torchreid_msga.engine.evaluation import labels

MARKUP = '<script>alert(1)</script>"><img src=x> $\\oops{$ {{ 7 * 7 }} Zoë'
HISTORY = [
    {
        "epoch": n,
        "images": 96,
        "loss_t": 1 / n,
        "loss_x": 4 / n,
        "acc": 20.0 * n,
        "val_mAP": n / 9,
        "val_rank1": n / 8,
    }
    for n in (1, 2, 3)
]


def read(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def with_queries(evaluation, rows, strangers=0):
    """The evaluation of the queries `rows`, of which the first `strangers` are of nobody in the gallery."""
    query = [evaluation.query[row]._replace(pid=999) for row in rows[:strangers]]
    query += [evaluation.query[row] for row in rows[strangers:]]
    features = evaluation.query_features[rows]
    scores = metrics.score_features(features, evaluation.gallery_features, *labels(query, evaluation.gallery))
    return replace(evaluation, query=query, query_features=features, scores=scores)


@pytest.fixture(scope="module")
def page(scored, tmp_path_factory):
    """A report of two sets: one with odd names, a note, an unmatched query and enough pairs for a ROC."""
    run = scored(small_model(num_cameras=2, layers=2))
    odd = with_queries(run.evaluation, [*range(6)] * 4, strangers=1)
    identities = dict.fromkeys(odd.identities, MARKUP + "_long" * 30)
    odd = replace(odd, name="../$a^$", identities=identities, notes=[f"a note {MARKUP}"])
    return run.report(tmp_path_factory.mktemp("report"), [odd, run.evaluation], history=HISTORY, title=MARKUP)


def test_figures_lie_beside_the_page(page):
    expected = {"report.html", "loss.png", "map.png", "views.png", "roc-..__a__.png"}
    for kind in ("cmc", "ranked", "heatmaps", "occlusion"):
        expected |= {f"{kind}-folder.png", f"{kind}-..__a__.png"}
    assert {file.name for file in page.parent.iterdir()} == expected


def test_the_page_is_small_and_refers_to_nothing_else(page):
    soup = read(page)
    addresses = [tag.get("src") or tag["href"] for tag in soup.select("[src], [href]")]
    assert len(addresses) > 100 and all(address.startswith(("data:", "#")) for address in addresses)
    assert "url(" not in soup.style.string and page.stat().st_size < 2e6


def test_names_stay_text(page):
    soup = read(page)
    assert not soup.select("script") and soup.h1.text == soup.title.text == MARKUP
    assert f"a note {MARKUP}" in soup.select_one(".note").text
    assert MARKUP in soup.select_one("#set-1 figcaption").text


def test_the_page_says_what_was_and_was_not_measured(page):
    soup = read(page)
    assert "1 of 24 queries have no match" in soup.summary.text
    large, small = soup.select_one("#set-1").text, soup.select_one("#set-2").text
    assert "about 10% of the wrong ones" in large and "embedded again without" in large
    assert "23 of the 24 queries" in large and "neighbours\nlayer 2" in large
    assert "too few pairs" in small


def test_worst_queries_come_first_with_signs(page):
    lists = [row for row in read(page).select("#set-2 figure") if "AP" in row.figcaption.text]
    precisions = [float(row.figcaption.text.split("AP ")[1].split("%")[0]) for row in lists]
    assert len(lists) > 3 and precisions == sorted(precisions)
    for name, sign in (("right", "✓"), ("wrong", "✕")):
        assert {tag.text for row in lists for tag in row.select(f".{name} b")} == {sign}


@pytest.mark.parametrize("model", [lambda: build_model("osnet_x0_25", 2), lambda: small_model(layers=0)])
def test_models_without_a_graph_get_heat_maps_alone(scored, tmp_path, model):
    run = scored(model(), rerank=True)
    history, views = (
        [{"epoch": 1, "images": 8, "loss": 2.0, "acc": 5.0}],
        Views(),
    )
    text = read(run.report(tmp_path, history=history, views=views)).body.text
    assert "heat map" in text and "re-ranked" in text and "no validation" in text
    assert "eighbours" not in text and "three views" not in text


def test_one_person_and_no_history_are_enough(scored, tmp_path):
    run = scored(small_model())
    alone = [s for s in run.evaluation.gallery if s.pid == run.evaluation.query[0].pid]
    evaluation = replace(run.evaluation, gallery=alone, gallery_features=run.evaluation.gallery_features[:3])
    text = read(run.report(tmp_path, [with_queries(evaluation, [0])])).body.text
    assert "no training history" in text and "Not measured" in text and "No threshold" in text


def test_a_report_leaves_training_alone(scored, tmp_path):
    run = scored(small_model())
    model = run.runtime.model.train()

    def state():
        weights = [value.clone() for value in model.state_dict().values()]
        return weights, torch.get_rng_state(), random.getstate()[1], np.random.get_state()[1].tolist()

    before = state()
    run.report(tmp_path)
    torch.testing.assert_close(state(), before, rtol=0, atol=0)
    assert all(parameter.grad is None for parameter in model.parameters())


FRAMES = """<iframe src=report.html width=360></iframe><iframe src=report.html width=1280></iframe><pre></pre>
<script>onload = () => document.querySelector("pre").textContent = JSON.stringify(
  [frames[0], frames[1]].map(({document: page, innerWidth, performance}) => ({
    overflow: page.documentElement.scrollWidth > innerWidth,
    images: page.images.length,
    broken: [...page.images].filter(image => !image.naturalWidth || image.width < 60).length,
    requests: performance.getEntriesByType("resource").length,
  })))</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_a_browser_shows_the_page_alone_wide_and_narrow(page, tmp_path):
    shutil.copy(page, tmp_path)
    (tmp_path / "frames.html").write_text(FRAMES)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    flags += "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND", (tmp_path / "frames.html").as_uri()]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    dom = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True).stdout
    expected = {"overflow": False, "images": len(read(page).select("img")), "broken": 0, "requests": 0}
    assert json.loads(BeautifulSoup(dom, "html.parser").pre.text) == [expected, expected]
