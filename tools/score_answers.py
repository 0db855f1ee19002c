"""Score `link`, `group` and `search --threshold auto` against labels.

    score_answers.py link MODEL SEQUENCE TRACKS...  IDF1 before, after, and perfectly relabelled
    score_answers.py group MODEL SET                pairwise F1 on a set's test images
    score_answers.py threshold MODEL SET            balanced accuracy, with half of the people left out

SET is a data set's name under --root, or NAME=PATH. `link` needs `pip install motmetrics`.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from torchreid_msga import Extractor
from torchreid_msga.data.datasets import Splits, load_splits
from torchreid_msga.data.mot import MotRows, read_mot
from torchreid_msga.data.samples import samples_of
from torchreid_msga.metrics.clustering import SAME_PERSON, centred, cluster
from torchreid_msga.metrics.strangers import Strangers
from torchreid_msga.tracks import link_tracks

LEAST_OVERLAP, DRAWS = 0.5, 10


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union [A, B], or NaN where it is too little for a match."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    shared, (a, b) = sides.clip(min=0).prod(2), ((x[:, 2:] - x[:, :2]).prod(1) for x in (first, second))
    ratio = shared / (a[:, None] + b - shared)
    return np.where(ratio >= LEAST_OVERLAP, ratio, np.nan)


def score_links(extractor: Extractor, sequence: Path, tracks: Path) -> str:
    """A perfect relabelling gives each box the id of the pedestrian whom it matches."""
    import motmetrics

    values, rows = read_mot(sequence / "gt" / "gt.txt").values, read_mot(tracks)
    truth = MotRows(values[(values[:, 6] != 0) & ((values[:, 7] == 1) | (values.shape[1] != 9))])
    frames, perfect = [], rows.ids + 1 + truth.ids.max()
    for frame in np.union1d(truth.frames, rows.frames):
        real, found = np.flatnonzero(truth.frames == frame), np.flatnonzero(rows.frames == frame)
        frames.append((real, found, near := overlaps(truth.boxes[real], rows.boxes[found])))
        for i, j in zip(*linear_sum_assignment(-np.nan_to_num(near))):
            if near[i, j] > 0:
                perfect[found[j]] = truth.ids[real[i]]

    def idf1(ids: np.ndarray) -> float:
        events = motmetrics.MOTAccumulator(auto_id=True)
        for real, found, near in frames:
            events.update(truth.ids[real], ids[found], 1 - near)
        return 100 * motmetrics.metrics.create().compute(events, metrics=["idf1"])["idf1"].item()

    linked = link_tracks(extractor, sequence, tracks).ids
    return f"{tracks.name}: IDF1 {idf1(rows.ids):.1f}, linked {idf1(linked):.1f}, perfect {idf1(perfect):.1f}"


def score_groups(extractor: Extractor, splits: Splits) -> str:
    """Images of nobody who is queried, such as Market-1501's distractors, are left out."""
    people = {record.pid for record in splits.query}
    paths, pids, _ = zip(*(record for record in splits.query + splits.gallery if record.pid in people))
    labels = cluster(centred(extractor(paths)), SAME_PERSON)
    sizes = (np.array([*Counter(keys).values()]) for keys in (labels, pids, zip(labels, pids)))
    found, real, both = ((size * (size - 1)).sum() for size in sizes)
    return (
        f"{len(paths):,} images of {len(people):,} people in {labels.max() + 1:,} groups: pairwise precision "
        f"{both / found:.1%}, recall {both / real:.1%}, F1 {2 * both / (found + real):.1%}"
    )


def score_threshold(extractor: Extractor, splits: Splits) -> str:
    """The mean over seeded halves.

    A query is right if it gets a match just when its person is in the gallery.
    """
    query, gallery = (samples_of(splits, part) for part in (splits.query, splits.gallery))
    queries, features = (extractor([sample.path for sample in part]) for part in (query, gallery))
    pids = np.array([sample.pid for sample in gallery])
    own, right = (
        np.equal.outer([q.pid for q in query], pids),
        np.array([[q.matches(g) for g in gallery] for q in query]),
    )
    similarity, scores = np.where(own & ~right, -1, queries @ features.T), []
    for seed in range(DRAWS):
        kept = np.isin(pids, np.random.default_rng(seed).permutation(np.unique(pids))[::2])
        best, known, stranger = similarity[:, kept].max(1), right[:, kept].any(1), ~own[:, kept].any(1)
        accepted = np.vstack([best >= Strangers(features[kept]).thresholds(queries), best >= best[:, None]])
        balanced = (accepted[:, known].mean(1) + 1 - accepted[:, stranger].mean(1)) / 2
        scores.append((balanced[0], balanced[1:].max()))
    return "balanced accuracy {:.1%} with auto, {:.1%} with the best fixed threshold".format(
        *np.mean(scores, axis=0)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=("link", "group", "threshold"))
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("data", metavar="SEQUENCE_OR_SET")
    parser.add_argument("tracks", metavar="TRACKS", type=Path, nargs="*")
    parser.add_argument("--root", default="reid-data")
    args = parser.parse_args()
    extractor = Extractor(args.model)
    if args.what == "link":
        for tracks in args.tracks:
            print(score_links(extractor, Path(args.data), tracks))
    else:
        splits = load_splits(args.data, args.root, use="test", trained=extractor.network.trained)
        print(
            f"{splits.name}: {(score_groups if args.what == 'group' else score_threshold)(extractor, splits)}"
        )


if __name__ == "__main__":
    main()
