"""Run boxmot's trackers on a MOTChallenge sequence's public detections, and score them with and without
`link`.

    python tools/score_tracks.py general_large PATH/MOT16-09 ByteTrack BotSort:appearance_thresh=0.4 --link

A tracker is a class of boxmot with any keywords, or a file of tracks. It needs `pip install boxmot
motmetrics`.
"""

import argparse
import configparser
import inspect
import tempfile
from pathlib import Path
from typing import Any

import cv2
import motmetrics
import numpy as np
import yaml
from scipy.optimize import linear_sum_assignment

from torchreid_msga import Extractor
from torchreid_msga.data.images import list_images
from torchreid_msga.data.mot import MotRows, read_mot
from torchreid_msga.tracks import link_tracks

LEAST_OVERLAP, LEAST_CONFIDENCE = 0.5, 0.1


class Remembering:
    """Embeds each box of a frame once, however many trackers ask."""

    def __init__(self, extractor: Extractor) -> None:
        self.extractor = extractor
        self.known: dict[bytes, np.ndarray] = {}

    def get_features(self, boxes: np.ndarray, frame: np.ndarray) -> np.ndarray:
        new = [box for box in boxes if box.tobytes() not in self.known]
        self.known |= zip((box.tobytes() for box in new), self.extractor.get_features(new, frame))
        return np.array([self.known[box.tobytes()] for box in boxes]).reshape(-1, self.extractor.dim)


def tracker_from(text: str, model: Remembering, frame_rate: int) -> Any:
    """From CLASS or CLASS:KEY=VALUE,KEY=VALUE."""
    import boxmot

    name, _, pairs = text.partition(":")
    kind, given = getattr(boxmot, name), yaml.safe_load("{" + pairs.replace("=", ": ") + "}")
    known = inspect.signature(kind).parameters
    return kind(
        **{k: v for k, v in {"reid_model": model, "frame_rate": frame_rate}.items() if k in known} | given
    )


def run_trackers(extractor: Extractor, sequence: Path, names: list[str]) -> dict[str, str]:
    """Each one's tracks as text. The detectors' scores are unbounded, and are mapped to confidences."""
    (about := configparser.ConfigParser()).read(sequence / "seqinfo.ini")
    model, lines = Remembering(extractor), {name: [] for name in names}  # type: ignore[var-annotated]
    trackers = {name: tracker_from(name, model, int(about["Sequence"]["frameRate"])) for name in names}
    found = MotRows(np.loadtxt(sequence / "det" / "det.txt", delimiter=","))
    scores = found.values[:, 6]
    confidence = 1 / (1 + np.exp(-3 * scores)) if "MOT16" in sequence.name else scores / (scores + 15)
    detections = np.c_[found.boxes, confidence, 0 * scores].astype(np.float32)
    for number, path in enumerate(list_images(sequence / "img1") if names else (), 1):
        frame, own = (
            cv2.imread(str(path)),
            detections[(found.frames == number) & (confidence > LEAST_CONFIDENCE)],
        )
        model.known.clear()
        for name, tracker in trackers.items():
            for x1, y1, x2, y2, track, score, *_ in np.asarray(tracker.update(own.copy(), frame)):
                box = f"{x1 + 1:.2f},{y1 + 1:.2f},{x2 - x1:.2f},{y2 - y1:.2f}"
                lines[name].append(f"{number},{int(track)},{box},{score:.3f},-1,-1,-1\n")
    return {name: "".join(rows) for name, rows in lines.items()}


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union [A, B], or NaN where it is too little for a match."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    shared, (a, b) = sides.clip(min=0).prod(2), ((x[:, 2:] - x[:, :2]).prod(1) for x in (first, second))
    ratio = shared / (a[:, None] + b - shared)
    return np.where(ratio >= LEAST_OVERLAP, ratio, np.nan)


def score(sequence: Path, tracks: Path, linker: Extractor | None) -> str:
    """A perfect relabelling gives each box the id of the pedestrian whom it matches."""
    values, rows = read_mot(sequence / "gt" / "gt.txt").values, read_mot(tracks)
    truth = MotRows(values[(values[:, 6] != 0) & ((values[:, 7] == 1) | (values.shape[1] != 9))])
    frames, perfect = [], rows.ids + 1 + truth.ids.max()
    for frame in np.union1d(truth.frames, rows.frames):
        real, found = np.flatnonzero(truth.frames == frame), np.flatnonzero(rows.frames == frame)
        frames.append((real, found, near := overlaps(truth.boxes[real], rows.boxes[found])))
        for i, j in zip(*linear_sum_assignment(-np.nan_to_num(near))):
            if near[i, j] > 0:
                perfect[found[j]] = truth.ids[real[i]]

    def idf1(ids: np.ndarray) -> str:
        events = motmetrics.MOTAccumulator(auto_id=True)
        for real, found, near in frames:
            events.update(truth.ids[real], ids[found], 1 - near)
        return f"{100 * motmetrics.metrics.create().compute(events, metrics=['idf1'])['idf1'].item():.1f}"

    if linker is None:
        return f"IDF1 {idf1(rows.ids)}"
    linked = link_tracks(linker, sequence, tracks).ids
    return f"IDF1 {idf1(rows.ids)}, linked {idf1(linked)}, perfect {idf1(perfect)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", metavar="MODEL", help="for the trackers, and for --link")
    parser.add_argument("sequence", metavar="SEQUENCE", type=Path)
    parser.add_argument("trackers", metavar="TRACKER", nargs="+")
    parser.add_argument(
        "--link", nargs="*", metavar="MODEL", help="also link, with MODEL or with each of these"
    )
    args = parser.parse_args()
    extractor = Extractor(args.model)
    linkers: dict[str, Any] = {"": None if args.link is None else extractor}
    if args.link:
        linkers = {f", with {name}": Extractor(name) for name in args.link}
    texts = run_trackers(
        extractor, args.sequence, [name for name in args.trackers if not Path(name).is_file()]
    )
    with tempfile.TemporaryDirectory() as folder:
        for name in args.trackers:
            tracks = Path(folder, "tracks.txt") if name in texts else Path(name)
            if name in texts:
                tracks.write_text(texts[name])
            for label, linker in linkers.items():
                print(f"{name}{label}: {score(args.sequence, tracks, linker)}", flush=True)


if __name__ == "__main__":
    main()
