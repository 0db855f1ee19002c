"""Line charts, as pictures. Nothing here touches pyplot or matplotlib's backend."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from PIL import Image

from .occlusion import DIRECTIONS, SHARES, OcclusionCurves
from .pictures import COLOURS, INK, MUTED, RULE, printable
from .threshold import FPRS, Point, Verification

MARKERS = "osD^vPX*"  # lines differ by more than their colour
LOSSES = {
    "loss": "identity loss",
    "loss_x": "identity loss",
    "loss_t": "triplet or contrastive loss",
    "loss_e": "part attention loss",
    "loss_v": "visibility loss",
    "loss_d": "distillation loss",
}
SCORES = {"val_mAP": "validation mAP", "val_rank1": "validation Rank-1", "acc": "training accuracy"}
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name may hold dollar signs
    "font.size": 10,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": RULE,
    "axes.grid": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "grid.color": "#eceff3",
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.linewidth": 1.8,
    "lines.markersize": 4.5,
}

Lines = Mapping[str, tuple[Any, Any]]


@contextmanager
def _figure(width: float = 4.8, height: float = 3.3) -> Iterator[Any]:
    """A figure in our style, whatever the user's matplotlibrc says."""
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE]):
        yield Figure((width, height), dpi=180, layout="constrained")


def _render(figure: Any) -> Image.Image:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _plot(axes: Any, lines: Lines, *, percent: bool = True, **settings: Any) -> None:
    for number, (label, (x, y)) in enumerate(lines.items()):
        style = {"color": COLOURS[number % len(COLOURS)], "marker": MARKERS[number % len(MARKERS)]}
        step = -(-len(x) // 12)
        axes.plot(x, y, label=label, markevery=(number * step // len(lines), step), **style)
    axes.set(**settings)
    axes.set_ylim(bottom=0)
    if percent:
        axes.set_ylim(top=1.03)
        axes.yaxis.set_major_formatter("{x:.0%}")


def history_chart(history: Sequence[dict], names: dict[str, str], title: str) -> Image.Image | None:
    """Figure 4: the `LOSSES` or `SCORES` over epochs. None if the history has none of them."""
    lines = {}
    for key, label in names.items():
        if rows := [(row["epoch"], row[key] / (100 if key == "acc" else 1)) for row in history if key in row]:
            lines[label] = tuple(np.array(rows).T)
    if not lines:
        return None
    with _figure() as figure:
        axes = figure.subplots()
        _plot(
            axes,
            {k: (x, y) for k, (x, y) in lines.items()},
            percent=names is SCORES,
            title=title,
            xlabel="epoch",
        )
        axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        axes.legend()
        return _render(figure)


def cmc_chart(cmc: np.ndarray) -> Image.Image:
    """The share of queries that have a match by each rank."""
    with _figure() as figure:
        axes, ranks = figure.subplots(), np.arange(1, len(cmc) + 1)
        _plot(axes, {"CMC": (ranks, cmc)}, title="CMC", xlabel="rank", ylabel="queries matched")
        axes.set_xticks([rank for rank in ranks if rank in (1, 5) or rank % 10 == 0])
        return _render(figure)


def roc_chart(curves: Mapping[str, Verification], suggested: Point | None) -> Image.Image:
    """Figure 5: each ROC, from the lowest false positive rate that it has the pairs to measure."""
    lines = {}
    for label, curve in curves.items():
        rates = np.geomspace(min((point.fpr for point in curve.points), default=FPRS[0]), 1, 145)
        lines[f"{label}, AUC {curve.roc.auc:.3f}"] = rates, [curve.roc.at_fpr(rate)[0] for rate in rates]
    with _figure() as figure:
        axes = figure.subplots()
        _plot(
            axes, lines, title="ROC", xscale="log", xlabel="false positive rate", ylabel="true positive rate"
        )
        axes.xaxis.set_major_formatter(lambda rate, _: f"{100 * rate:g}%")
        axes.minorticks_off()
        if suggested:
            axes.plot(*suggested[:2], "*", color=INK, markersize=12, label="suggested threshold")
        axes.legend()
        return _render(figure)


def _plot_occlusion(axes: Any, curves: Mapping[str, list[float]], title: str) -> None:
    lines = {label: (SHARES, values) for label, values in curves.items()}
    _plot(axes, lines, title=title, xlabel="hidden share of the query", ylabel="mAP", xticks=SHARES)
    axes.xaxis.set_major_formatter("{x:.0%}")


def occlusion_chart(curves: OcclusionCurves) -> Image.Image:
    """One model, with a line for each direction."""
    with _figure() as figure:
        axes = figure.subplots()
        _plot_occlusion(
            axes, {f"from the {name}": values for name, values in curves.mAP.items()}, "Occlusion"
        )
        axes.legend()
        return _render(figure)


def comparison_chart(models: Mapping[str, OcclusionCurves]) -> Image.Image:
    """A panel for each direction, with a line for each model. They are numbered, as in the page's tables."""
    with _figure(11, 3.5 + 0.2 * len(models)) as figure:
        named = {
            f"{number}. {printable(name)[-120:]}": c for number, (name, c) in enumerate(models.items(), 1)
        }
        for axes, direction in zip(figure.subplots(1, len(DIRECTIONS)), DIRECTIONS):
            _plot_occlusion(
                axes, {name: c.mAP[direction] for name, c in named.items()}, f"From the {direction}"
            )
        figure.legend(handles=axes.lines, loc="outside lower left")
        return _render(figure)
