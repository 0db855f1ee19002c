from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.drawn import shot
from torchreid_msga.data.mot import MotRows
from torchreid_msga.tracks.visits import visits_of


def walk(left, pace, frames):
    return [(frame, 1, left + pace * step, 100, 40, 100) for step, frame in enumerate(frames)]


@pytest.mark.parametrize(
    ("start", "pace", "back", "visits"),
    [
        (510, 10, 40, 2),  # out to the right
        (95, -10, 40, 2),  # and the left
        (300, 10, 400, 1),  # lost in the middle, for however long
        (600, 0, 40, 1),  # hidden while standing at the edge
        (590, 1, 14, 1),  # too slow to have got out
    ],
)
def test_only_a_person_who_walks_out_of_the_picture_comes_back_as_another(start, pace, back, visits):
    rows = MotRows(np.array(walk(start, pace, range(1, 11)) + walk(400, 0, range(back, back + 10)), float))
    assert len(set(visits_of(rows, np.repeat([0, 1], 10), np.array([0, 0]), (640, 480)))) == visits
    assert visits_of(rows, np.zeros(20, int), np.array([0]), (640, 480)).tolist() == [0]


def test_link_joins_a_return_only_when_asked(command, part_model):
    Path("frames").mkdir()
    rng, lines = np.random.default_rng(0), []
    for number in range(1, 61):
        frame = np.full((144, 400, 3), 120, np.uint8)
        walker = [(2, 0, 240 + 4 * number)] if number <= 24 else [(3, 0, 200)] * (number > 40)
        for track, person, left in [(1, 1, 10), *walker]:
            frame[8:136, left : left + 64] = shot(person, rng)
            lines.append(f"{number},{track},{left + 1},9,64,128,1,-1,-1,-1")
        Image.fromarray(frame).save(f"frames/{number}.jpg")
    Path("tracks.txt").write_text("\n".join(lines))
    assert "now 3 people" in command("link", part_model, "frames", "tracks.txt").succeeds().out
    assert "now 2 people" in command("link", part_model, "frames", "tracks.txt", "--returns").succeeds().out
