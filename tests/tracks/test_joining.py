import numpy as np

from torchreid_msga.tracks.joining import people_of


def joined(spans, angles, tracks=None):
    """Pieces that last from one frame to another, with features on a circle."""
    frames = np.concatenate([np.arange(*span) for span in spans])
    piece_of = np.repeat(np.arange(len(spans)), [last - first for first, last in spans])
    features = np.c_[np.cos(angles), np.sin(angles)].astype(np.float32)
    tracks = np.arange(len(spans)) if tracks is None else tracks
    return people_of(features, tracks, piece_of, frames, 0.8, 0.1), piece_of, frames


def test_a_short_second_box_does_not_keep_a_persons_long_tracks_apart():
    people = joined([(0, 100), (90, 95), (120, 200)], [0.0, 0.29, 0.3])[0]
    assert people[0] == people[2] != people[1]


def test_nobody_is_in_one_frame_twice_and_unlike_pieces_stay_apart():
    rng = np.random.default_rng(0)
    for _ in range(20):
        spans = [(first, first + rng.integers(1, 30)) for first in rng.integers(200, size=60)]
        looks = rng.integers(3, size=60)
        people, piece_of, frames = joined(
            spans, 2 * looks + rng.normal(0, 0.1, 60), rng.integers(20, size=60)
        )
        assert len({*zip(people[piece_of], frames)}) == len(frames)
        assert len({*zip(people, looks)}) == people.max() + 1 < 30
