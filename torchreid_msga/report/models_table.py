"""`compare`: one table of models by data sets."""

import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..config import named_sets
from ..data.datasets import Splits, load_splits
from ..data.datasets.trained import Trained
from ..data.samples import samples_of
from ..engine.evaluation import score
from ..errors import UserError
from ..files import SIGNATURE, Kind, check_replaceable, starts_like, write_text
from ..inference import Extractor
from ..metrics.verification import auc
from .labels import model_labels, model_names

log = logging.getLogger(__name__)

TABLE = Kind("a comparison", starts_like(SIGNATURE))

Scores = dict[str, dict[str, dict[str, Any]]]  # by model and set, as in results.json


def compare(
    models: Sequence[str | Path],
    targets: Sequence[str],
    folder: str | Path = "compare",
    *,
    root: str | Path = "reid-data",
    sets: Mapping[str, Any] | None = None,
    names: Sequence[str] = (),
    device: str | None = None,
) -> Scores:
    """Score each model's `Extractor` features by cosine distance, and write compare.md and compare.json.

    All models get the same images: of a set with no split, the people whom none of them was trained on.
    `names` names the models in torchreid's own checkpoints: one name for them all, or one each.
    """
    own, files = (
        dict(sets or {}),
        [Path(folder, name).expanduser() for name in ("compare.md", "compare.json")],
    )
    for file in files:
        check_replaceable(file, TABLE)
    extractors = {
        label: Extractor(path, device, name)
        for label, path, name in zip(model_labels(models), models, model_names(models, names))
    }
    trained = Trained.of_all([extractor.network.trained for extractor in extractors.values()])
    loaded = [
        load_splits(name, root, sets=own, use="test", trained=trained) for name in named_sets(targets, own)
    ]
    scores: Scores = {label: {} for label in extractors}
    for label, extractor in extractors.items():
        for splits in loaded:
            log.info(f"Scoring {label} on {splits.name}")
            try:
                scores[label][splits.name] = _scored(extractor, splits)
            except UserError as error:
                raise UserError(f"{label}: {error}") from None
    text = as_markdown(scores, loaded)
    write_text(files[0], TABLE, f"<!-- {SIGNATURE} -->\n\n{text}")
    write_text(files[1], TABLE, json.dumps({"producer": SIGNATURE, "models": scores}, indent=2) + "\n")
    log.info(f"\n{text}\nSaved to {files[0]} and {files[1].name}")
    return scores


def _scored(extractor: Extractor, splits: Splits) -> dict[str, Any]:
    query, gallery = samples_of(splits, splits.query), samples_of(splits, splits.gallery)
    found = extractor.describe([sample.path for sample in query + gallery])
    features = torch.from_numpy(found.features).split([len(query), len(gallery)])
    summary = score(splits.name, query, gallery, features[0], features[1], metric="cosine").summary()
    if leak := extractor.network.trained.leak_in(splits):
        summary = {"leak": leak} | summary
    if splits.visibilities and found.visibility is not None:
        summary["visibility_auc"] = auc(*np.split(found.visibility, [len(query)]))
    return summary


def as_markdown(scores: Scores, loaded: Sequence[Splits]) -> str:
    def cell(summary: dict[str, Any]) -> str:
        low, high = (100 * end for end in summary["mAP_interval"])
        text = f"{100 * summary['mAP']:.1f} ({low:.1f}–{high:.1f}) / {100 * summary['rank1']:.1f}"
        return (
            "LEAK " * ("leak" in summary)
            + text
            + (f", AUC {summary['visibility_auc']:.2f}" if "visibility_auc" in summary else "")
        )

    rows = [["Model", *(splits.name for splits in loaded)], ["---"] * (1 + len(loaded))]
    rows += [
        ["`" + label.replace("|", r"\|").replace("`", "'") + "`", *map(cell, row.values())]
        for label, row in scores.items()
    ]
    lines = [
        f"LEAK: {label} on {name}: {s['leak']}\n"
        for label, row in scores.items()
        for name, s in row.items()
        if "leak" in s
    ]
    lines += [f"| {' | '.join(row)} |" for row in rows]
    lines.append(
        "\nmAP (95% interval over identities) / Rank-1, in percent. AUC: how well visibility tells queries "
        "from gallery.\n"
    )
    for splits, summary in zip(loaded, next(iter(scores.values())).values()):
        matched = summary["queries"] - summary["unmatched_queries"]
        counts = f"{matched:,} queries of {summary['identities']:,} identities, "
        counts += f"{summary['gallery']:,} gallery images"
        lines.append(f"- {splits.name}: {'; '.join([counts, *splits.notes])}")
    return "\n".join(lines) + "\n"
