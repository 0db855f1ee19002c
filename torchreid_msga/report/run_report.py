"""report.html: the paper's figures 3 to 7, and more, for one run."""

import copy
import re
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..data.hiding import Hiding
from ..data.preprocessing import Preprocessing
from ..data.samples import Sample
from ..data.views import Views
from ..engine.evaluation import Evaluation, labels
from ..engine.runtime import Runtime
from ..progress import progress
from . import charts
from .occlusion import can_cover, occlusion_curves
from .overlays import explained_row, graph_layers, view_rows
from .page import write_page
from .pictures import distinct, save_picture
from .ranked import query_name, ranked_lists, worst_and_typical
from .rows import draw_rows
from .sampling import some_of
from .threshold import LEAST_ERRORS, used_cameras, verify, verify_without_cameras

TOP_K, WORST, TYPICAL, VIEWED = 10, 3, 5, 3
UNMATCHED_NAMED = 100
OCCLUDED_ON_CPU, OCCLUDED_ON_GPU = 64, 500  # queries that are embedded again, twelve times each
VERIFIED_ON_CPU, VERIFIED_ON_GPU = 300, 2000  # and without their camera


def write_report(
    folder: Path,
    evaluations: list[Evaluation],
    *,
    runtime: Runtime,
    preprocessing: Preprocessing,
    views: Views,
    hiding: Hiding | None = None,
    history: list[dict],
    title: str,
) -> Path:
    """Write `folder`/report.html, with its figures as PNG files beside it, and return its path.

    `runtime` holds the model that made the evaluations. It is left in evaluation mode; its weights,
    their gradients and the global random state do not change.
    """
    runtime = copy.copy(runtime)
    runtime.compiled = None  # a batch of another size would be compiled anew
    runtime.model.eval()
    viewed = view_rows(_people(evaluations[0]), preprocessing, views, hiding)
    figures = {
        "loss": charts.history_chart(history, charts.LOSSES, "Loss"),
        "map": charts.history_chart(history, charts.SCORES, "Scores"),
        "views": draw_rows(viewed, across=VIEWED),
    }
    _save(figures, Path(folder), "")
    slugs = distinct(re.sub(r"[^\w.-]", "_", evaluation.name) for evaluation in evaluations)
    sets = []
    for evaluation, slug in zip(evaluations, slugs):
        sets.append(_test_set(evaluation, runtime, preprocessing))
        _save(sets[-1]["figures"], Path(folder), f"-{slug}")
    return write_page(
        Path(folder, "report.html"),
        title=title,
        model=getattr(runtime.model, "name", type(runtime.model).__name__),
        preprocessing=preprocessing,
        layers=graph_layers(runtime),
        history=history,
        views=views,
        viewed=viewed,
        figures=figures,
        sets=sets,
        least_errors=LEAST_ERRORS,
    )


def _people(evaluation: Evaluation) -> list[Sample]:
    """A few gallery images of queried identities, since queries may be occluded and distractors empty."""
    q_pids, g_pids, *_ = labels(evaluation.query, evaluation.gallery)
    return [evaluation.gallery[i] for i in some_of(np.flatnonzero(np.isin(g_pids, q_pids)), VIEWED)]


def _save(figures: dict[str, Image.Image | None], folder: Path, suffix: str) -> None:
    for name, picture in figures.items():
        if picture:
            save_picture(picture, folder / f"{name}{suffix}.png")


def _test_set(evaluation: Evaluation, runtime: Runtime, preprocessing: Preprocessing) -> dict[str, Any]:
    """What the template shows of one data set."""
    on_cpu = runtime.device.type == "cpu"
    worst, typical = worst_and_typical(evaluation, WORST, TYPICAL)
    ranked = [strip.row() for strip in ranked_lists(evaluation, worst + typical, TOP_K)]
    explained = [
        explained_row(runtime, preprocessing, evaluation.query[index], query_name(evaluation, index))
        for index in progress(worst[:1] + typical[::2] if typical else worst, "Explaining", unit="image")
    ]

    features = evaluation.query_features, evaluation.gallery_features
    scored = deployed = verify(evaluation.query, evaluation.gallery, *features)
    rocs = {"all pairs": scored}
    if cameras := used_cameras(evaluation, runtime):
        most = VERIFIED_ON_CPU if on_cpu else VERIFIED_ON_GPU
        deployed = verify_without_cameras(evaluation, runtime, preprocessing, most)
        rocs = {"cameras known": scored, "cameras unknown": deployed}
    measured = {label: curve for label, curve in rocs.items() if curve and curve.points}
    suggested = deployed.suggested if deployed else None

    occlusion = None
    if can_cover(evaluation):
        most = OCCLUDED_ON_CPU if on_cpu else OCCLUDED_ON_GPU
        occlusion = occlusion_curves(evaluation, runtime, preprocessing, most)
    unmatched = np.flatnonzero(np.isnan(evaluation.scores.ap))[:UNMATCHED_NAMED]
    return {
        "evaluation": evaluation,
        "summary": evaluation.summary(),
        "unmatched": [query_name(evaluation, int(index)) for index in unmatched],
        "worst": ranked[: len(worst)],
        "typical": ranked[len(worst) :],
        "explained": explained,
        "rocs": measured,
        "cameras": cameras,
        "deployed": deployed,
        "suggested": suggested,
        "occlusion": occlusion,
        "figures": {
            "cmc": charts.cmc_chart(evaluation.scores.cmc[: len(evaluation.gallery)]),
            "roc": charts.roc_chart(measured, suggested) if measured else None,
            "ranked": draw_rows(ranked),
            "heatmaps": draw_rows(explained, across=1 if graph_layers(runtime) else len(explained)),
            "occlusion": charts.occlusion_chart(occlusion) if occlusion else None,
        },
    }
