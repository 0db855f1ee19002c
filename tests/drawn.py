"""Drawn people as a camera would give them: crops, and a video with a tracker's output."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from torchreid_msga import Extractor
from torchreid_msga.data.synthetic import drawn_people

PEOPLE = [person for number, person in enumerate(drawn_people(20)) if number % 4 != 3]  # the unoccluded ones


def shot(person, rng):
    """As in a video: the same picture, with other noise and light."""
    pixels = np.asarray(PEOPLE[person]) * rng.uniform(0.9, 1.1) + rng.normal(0, 6, (128, 64, 3))
    return np.roll(pixels.clip(0, 255).astype(np.uint8), rng.integers(-2, 3, 2), (0, 1))


def draw_crops():
    """crops/N-M.jpg is shot M of person N."""
    Path("crops").mkdir()
    rng = np.random.default_rng(0)
    for person in range(10):
        for number in range(4):
            Image.fromarray(shot(person, rng)).save(f"crops/{person}-{number}.jpg")
    return Path("crops")


def draw_scene(model, video="video.avi", codec="MJPG"):
    """Writes four lanes to frames/ and `video`, and returns the lines of tracks.txt.

    Person 0 is lost and found, track 3 jumps to another, and person 1 has a twin in view.
    """
    features = Extractor(model, "cpu")(PEOPLE)
    other = 3 + (features[3:] @ features[:3].T).max(axis=1).argmin()  # a tiny model confuses some
    stretches = [
        (1, 0, 0, 1, 30),
        (7, 0, 0, 45, 72),
        (2, 1, 1, 1, 72),
        (5, 1, 3, 20, 60),
        (3, 2, 2, 1, 38),
        (3, other, 2, 41, 72),
    ]
    Path("frames").mkdir()
    rng, lines = np.random.default_rng(0), []
    writer = cv2.VideoWriter(video, cv2.VideoWriter_fourcc(*codec), 25, (400, 144))
    for number in range(1, 73):
        frame = np.full((144, 400, 3), 120, np.uint8)
        for track, person, lane, first, last in stretches:
            if first <= number <= last:
                frame[8:136, 100 * lane + 10 : 100 * lane + 74] = shot(person, rng)
                lines.append(f"{number},{track},{100 * lane + 11}.00,9,64,128,0.93,-1,-1,-1")
        Image.fromarray(frame).save(f"frames/{number}.jpg")
        writer.write(frame[..., ::-1].copy())
    writer.release()
    Path("tracks.txt").write_text("\n".join(lines) + "\n")
    return lines


def mended(line):
    """A line of the scene's tracks, with its right id."""
    frame, track, rest = line.split(",", 2)
    return ",".join(
        [frame, "1" if track == "7" else "8" if track == "3" and int(frame) > 40 else track, rest]
    )
