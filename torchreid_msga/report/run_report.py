"""report.html: the paper's figures 3 to 7, and more, for one run."""

import copy
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..data.images import PICTURE
from ..data.preprocessing import Preprocessing
from ..data.samples import Sample
from ..data.transforms.views import Views
from ..engine.evaluation import Evaluation, labels
from ..files import check_replaceable
from ..progress import progress
from ..runtime import Runtime
from . import charts
from .occlusion import can_cover, occlusion_curves
from .overlays import agreement_row, explained_row, view_rows
from .page import PAGE, write_page
from .pictures import distinct, save_picture
from .ranked import query_name, ranked_lists, worst_and_typical
from .rows import draw_rows
from .sampling import some_of
from .threshold import LEAST_ERRORS, used_cameras, verify, verify_without_cameras

TOP_K, WORST, TYPICAL, VIEWED = 10, 3, 5, 3
UNMATCHED_NAMED = 100
RUN_FIGURES, SET_FIGURES = ("loss", "map", "views"), ("cmc", "roc", "ranked", "heatmaps", "occlusion")
OCCLUDED_ON_CPU, OCCLUDED_ON_GPU = 64, 500  # queries that are embedded again, twelve times each
VERIFIED_ON_CPU, VERIFIED_ON_GPU = 300, 2000  # and without their camera


def _slugs(names: Iterable[str]) -> Iterator[str]:
    return distinct(re.sub(r"[^\w.-]", "_", name) for name in names)


def check_report(folder: Path, names: Iterable[str]) -> None:
    """Find out before the work whether a report on these data sets may be written."""
    check_replaceable(folder / "report.html", PAGE)
    for figure in (*RUN_FIGURES, *(f"{figure}-{slug}" for slug in _slugs(names) for figure in SET_FIGURES)):
        check_replaceable(folder / f"{figure}.png", PICTURE)


def write_report(
    folder: Path,
    evaluations: list[Evaluation],
    *,
    runtime: Runtime,
    preprocessing: Preprocessing,
    views: Views,
    history: list[dict],
    title: str,
    results: dict[str, dict[str, Any]] | None = None,
) -> Path:
    """Write `folder`/report.html, with its figures as PNG files beside it, and return its path.

    `runtime` holds the model that made the evaluations. It is left in evaluation mode; its weights,
    their gradients and the global random state do not change. Each data set's entry in `results` gains the
    suggested threshold.
    """
    runtime = copy.copy(runtime)
    runtime.compiled = None  # a batch of another size would be compiled anew
    runtime.network.eval()
    viewed = view_rows(_people(evaluations[0]), preprocessing, views)
    figures = {
        "loss": charts.history_chart(history, charts.LOSSES, "Loss"),
        "map": charts.history_chart(history, charts.SCORES, "Scores"),
        "views": draw_rows(viewed, across=VIEWED),
    }
    _save(figures, Path(folder), "")
    sets = []
    for evaluation, slug in zip(evaluations, _slugs(evaluation.name for evaluation in evaluations)):
        sets.append(_test_set(evaluation, runtime, preprocessing))
        _save(sets[-1]["figures"], Path(folder), f"-{slug}")
        if results is not None and (point := sets[-1]["suggested"]):
            results[evaluation.name]["threshold"] = {
                "cosine": point.threshold,
                "fpr": point.fpr,
                "tpr": point.tpr,
            }
    return write_page(
        Path(folder, "report.html"),
        title=title,
        model=runtime.model.name or type(runtime.network).__name__,
        preprocessing=preprocessing,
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
    strips = list(ranked_lists(evaluation, worst + typical, TOP_K))
    ranked, pairs = [strip.row() for strip in strips], []
    for strip in strips[::2] if runtime.model.num_parts else ():
        pair, verdict = (
            [Sample(path, 0, 0) for path in (strip.query, strip.matches[0].path)],
            strip.matches[0].correct,
        )
        pairs.append(
            agreement_row(
                runtime,
                preprocessing,
                pair,
                f"A query and its first match, which is {'right' if verdict else 'wrong'}",
            )
        )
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
        "pairs": pairs,
        "rocs": measured,
        "cameras": cameras,
        "deployed": deployed,
        "suggested": suggested,
        "occlusion": occlusion,
        "figures": {
            "cmc": charts.cmc_chart(evaluation.scores.cmc[: len(evaluation.gallery)]),
            "roc": charts.roc_chart(measured, suggested) if measured else None,
            "ranked": draw_rows(ranked),
            "heatmaps": draw_rows(explained, across=1 if len(explained[0].tiles) > 2 else len(explained)),
            "occlusion": charts.occlusion_chart(occlusion) if occlusion else None,
        },
    }
