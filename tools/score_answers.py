"""Score `group` and `search --threshold auto` against labels.

    score_answers.py group MODEL SET                pairwise F1 on a set's test images
    score_answers.py threshold MODEL SET            balanced accuracy, with half of the people left out

SET is a data set's name under --root, or NAME=PATH.
"""

import argparse
from collections import Counter

import numpy as np

from torchreid_msga import Extractor
from torchreid_msga.data.datasets import Splits, load_splits
from torchreid_msga.data.samples import samples_of
from torchreid_msga.metrics.clustering import SAME_PERSON, centred, cluster
from torchreid_msga.metrics.strangers import Strangers

DRAWS = 10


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
    parser.add_argument("what", choices=("group", "threshold"))
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("data", metavar="SET")
    parser.add_argument("--root", default="reid-data")
    args = parser.parse_args()
    extractor = Extractor(args.model)
    splits = load_splits(args.data, args.root, use="test", trained=extractor.network.trained)
    print(f"{splits.name}: {(score_groups if args.what == 'group' else score_threshold)(extractor, splits)}")


if __name__ == "__main__":
    main()
