"""Giving people back their identity: tracks are cut into pieces, and the pieces clustered into people."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..data.mot import MotRows, read_mot
from ..errors import UserError
from ..inference import Extractor
from ..metrics.clustering import cluster
from ..metrics.inputs import check_count
from .joining import people_of
from .sampling import Samples, clearest, runs, uncovered
from .visits import visits_of

EVERY = 6  # frames between a track's samples
JOIN, SPLIT = 0.8, 0.85  # on a `Scale`
SAME_TRACK = 0.45  # what the tracker's own word adds on that scale, so that a good track stays whole
LEAST_FREE = 0.6  # a crop that is more covered than this shows the occluder, and is no reason to cut
WINDOW = 2  # samples on each side of a possible cut
PAIRS = 2000  # of each kind, to set the scale
LEAST_STRANGERS = 5


class Scale(NamedTuple):
    """The usual similarity of two people seen at once, and of one track's neighbouring samples.

    Thresholds are shares of the way from one to the other, and so carry to other scenes and models.
    """

    strangers: float
    same: float

    def at(self, share: float) -> float:
        return self.strangers + share * (self.same - self.strangers)


class Piece(NamedTuple):
    """Stretches of one input track that look alike: the track's id, its first and last frame, and
    its clearest crop as a JPEG.
    """

    track: int
    first: int
    last: int
    picture: bytes


class Join(NamedTuple):
    """Two pieces of different input tracks that follow each other under the id `person`."""

    person: int
    earlier: Piece
    later: Piece
    similarity: float


@dataclass(frozen=True)
class Linked:
    """`ids` [N] are the new ids of the input's rows.

    `splits` are the (track, frame) at which one changes person.
    """

    ids: np.ndarray
    joins: list[Join]
    splits: list[tuple[int, int]]
    tracks: int


def link_tracks(
    extractor: Extractor,
    frames: str | Path,
    tracks: str | Path,
    *,
    every: int = EVERY,
    strictness: float = JOIN,
    returns: bool = False,
) -> Linked:
    """Relabel `tracks`, a MOTChallenge text file, by its people's looks in `frames`, a video or a folder.

    One crop of each track is embedded in each `every` frames. A higher `strictness`, up to 1, joins less.
    With `returns`, a person who leaves the picture and comes back keeps their id.
    """
    check_count(every, "--every")
    if not 0 <= strictness <= 1:
        raise UserError(f"--strictness runs from 0 to 1, not to {strictness}.")
    rows = read_mot(Path(tracks).expanduser())
    free = uncovered(rows)
    with tempfile.TemporaryFile() as file:
        samples = Samples(file, extractor, Path(frames).expanduser(), rows, clearest(rows, free, every))
        return relabel(rows, samples, free, strictness, returns)


def _pieces_of(
    track: np.ndarray, rows: MotRows, samples: Samples, free: np.ndarray, scale: Scale
) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
    """Cut a track, given as its rows in order, wherever its looks change.

    Yields each piece's rows, pooled feature and clearest sample. Stretches that look the same are one piece.
    """
    own = MotRows(rows.values[track])
    sampled = np.flatnonzero(samples.of_row[track] >= 0)
    numbers, weights = samples.of_row[track[sampled]], free[track[sampled]]
    found = samples.describe(numbers)
    clear = weights if found.visibility is None else weights * found.visibility
    telling = np.flatnonzero(weights >= LEAST_FREE)
    cuts = _cuts(found.features[telling], clear[telling], scale.at(SPLIT))
    cuts = [int(telling[cut - 1] + telling[cut] + 1) // 2 for cut in cuts]

    stretches = np.split(np.arange(len(sampled)), cuts)
    labels = cluster(np.stack([found[some].pooled(weights[some]) for some in stretches]), scale.same)
    ends = [
        _jump(MotRows(own.values[sampled[cut - 1] : sampled[cut] + 1])) + sampled[cut - 1] for cut in cuts
    ]
    labels = np.repeat(labels, np.diff([0, *ends, len(track)]))
    for members in runs(labels):
        some = np.flatnonzero(labels[sampled] == labels[members[0]])
        best = int(numbers[some[clear[some].argmax()]]) if len(some) else -1
        yield track[members], found[some].pooled(weights[some]), best


def relabel(rows: MotRows, samples: Samples, free: np.ndarray, strictness: float, returns: bool) -> Linked:
    """Cluster the pieces of all tracks into people."""
    frames, ids = rows.frames, rows.ids
    scale, order = _scale(samples, frames, ids), np.lexsort((frames, ids))
    pieces: list[tuple[int, int, int, int]] = []  # a `Piece`'s fields, with the number of its clearest sample
    piece_of, pooled = np.empty(len(ids), int), []
    for track in runs(ids[order]):
        for members, feature, best in _pieces_of(order[track], rows, samples, free, scale):
            piece_of[members] = len(pieces)
            pieces.append((int(ids[members[0]]), int(frames[members[0]]), int(frames[members[-1]]), best))
            pooled.append(feature)

    features, pooled = np.stack(pooled), []
    tracks, bonus = np.array([piece[0] for piece in pieces]), SAME_TRACK * (scale.same - scale.strangers)
    people = people_of(features, tracks, piece_of, frames, max(scale.at(strictness), 1e-3), bonus)
    if not returns:
        people = visits_of(rows, piece_of, people, samples.frame_size)
    names = _names(people, tracks, np.bincount(piece_of))

    def shown(number: int) -> Piece:
        return Piece(*pieces[number][:3], samples.thumbnail(pieces[number][3]))

    joins = [
        Join(int(names[a]), shown(a), shown(b), float(features[a] @ features[b]))
        for members in runs(people)
        for a, b in pairwise(sorted(members, key=lambda number: pieces[number][1]))
        if pieces[a][0] != pieces[b][0]
    ]
    new = names[piece_of]
    changed = order[1:][(np.diff(ids[order]) == 0) & (np.diff(new[order]) != 0)]
    changes = list(zip(ids[changed].tolist(), frames[changed].tolist()))
    return Linked(new, sorted(joins, key=lambda join: join.later.first), changes, len(np.unique(ids)))


def _scale(samples: Samples, frames: np.ndarray, ids: np.ndarray) -> Scale:
    def median(labels: np.ndarray, least: int) -> float | None:
        pairs = np.array([pair for run in runs(labels) for pair in pairwise(run)], int).reshape(-1, 2)
        first, second = (samples.describe(side).features for side in pairs[:: 1 + len(pairs) // PAIRS].T)
        return float(np.median((first * second).sum(axis=1))) if len(pairs) >= least else None

    same = median(ids[samples.rows], 1) or 0.9
    strangers = median(frames[samples.rows], LEAST_STRANGERS)
    return Scale(same / 2 if strangers is None else min(strangers, same), same)


def _cuts(features: np.ndarray, weights: np.ndarray, threshold: float) -> list[int]:
    """Where a track's samples before look unlike those after, and more so than at the places nearby."""
    sums = np.cumsum(
        np.r_[np.zeros((1, features.shape[1]), np.float32), features * np.float32(0.05 + weights[:, None])],
        axis=0,
    )
    places = np.arange(1, len(features))
    before = sums[places] - sums[np.maximum(places - WINDOW, 0)]
    after = sums[np.minimum(places + WINDOW, len(features))] - sums[places]
    cosines = (before * after).sum(axis=1) / (np.linalg.norm(before, axis=1) * np.linalg.norm(after, axis=1))
    cuts: list[int] = []
    for place in places[cosines.argsort()][: (cosines < threshold).sum()]:
        if all(abs(place - cut) >= WINDOW for cut in cuts):
            cuts.append(int(place))
    return sorted(cuts)


def _jump(rows: MotRows) -> int:
    """Of a track's consecutive rows, the one before which it paused longest, or else moved most."""
    moves = np.abs(np.diff(rows.boxes, axis=0)).sum(axis=1)
    return 1 + int(np.lexsort((moves, np.diff(rows.frames)))[-1])


def _names(people: np.ndarray, tracks: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Each piece's new id. A track's id goes to the person who has most of it, and others get unused ones."""
    shares: dict[tuple[int, int], int] = defaultdict(int)
    for person, track, length in zip(people.tolist(), tracks.tolist(), lengths.tolist()):
        shares[person, track] += length
    owners = {track: person for person, track in sorted(shares, key=shares.__getitem__)}
    names = {person: track for track, person in sorted(owners.items(), reverse=True)}
    names |= {
        person: new
        for new, person in enumerate(sorted(set(people.tolist()) - names.keys()), 1 + tracks.max())
    }
    return np.array([names[person] for person in people.tolist()])
