"""Cartoon pedestrians: a data set for the demo and for tests, with no real person in it."""

import colorsys
import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ..errors import UserError

WIDTH, HEIGHT = 64, 128
_ZOOM = 2  # drawn larger and scaled down, for smooth edges

Colour = tuple[int, int, int]
Point = tuple[float, float]
_CLOTHES = [
    (205, 62, 58), (236, 142, 48), (238, 204, 78), (72, 152, 92), (44, 158, 168), (58, 106, 196),
    (132, 88, 172), (232, 140, 172), (238, 236, 228), (48, 50, 60),
]  # fmt: skip
_TROUSERS = [(44, 58, 98), (96, 134, 182), (42, 42, 48), (190, 168, 124), (128, 130, 136), (126, 52, 58)]
_SKIN = [(250, 214, 184), (228, 178, 138), (186, 130, 90), (122, 82, 56)]
_HAIR = [(34, 28, 28), (98, 62, 36), (216, 178, 96), (168, 78, 40), (196, 196, 200)]


@dataclass(frozen=True)
class _Person:
    """What stays the same in every shot. The palettes are small, so no one colour gives a person away."""

    top: Colour
    trim: Colour
    pattern: str
    long_sleeves: bool
    bottom: Colour
    cut: str
    shoes: Colour
    skin: Colour
    hair: Colour
    style: str
    bag: Colour | None
    build: float

    @classmethod
    def random(cls, rng: random.Random) -> "_Person":
        top, trim, shoes, bag = rng.sample(_CLOTHES, 4)
        return cls(
            top=top,
            trim=trim,
            pattern=rng.choice(["plain", "stripes", "band", "jacket", "badge"]),
            long_sleeves=rng.random() < 0.5,
            bottom=rng.choice(_TROUSERS),
            cut=rng.choice(["trousers", "trousers", "shorts", "skirt"]),
            shoes=shoes,
            skin=rng.choice(_SKIN),
            hair=rng.choice(_HAIR),
            style=rng.choice(["short", "short", "long", "bun", "cap"]),
            bag=bag if rng.random() < 0.45 else None,
            build=rng.uniform(9.5, 12.5),
        )


class _Pen:
    """Draws in the units of the finished picture, about an origin, scaled and perhaps mirrored."""

    def __init__(self, image: Image.Image, origin: Point = (0, 0), scale: float = 1, facing: int = 1) -> None:
        self.draw, self.origin, self.scale, self.facing = ImageDraw.Draw(image), origin, scale, facing

    def _at(self, x: float, y: float) -> Point:
        return (self.origin[0] + x * self.scale * self.facing) * _ZOOM, (
            self.origin[1] + y * self.scale
        ) * _ZOOM

    def box(
        self, left: float, top: float, right: float, bottom: float, fill: Colour, radius: float = 0
    ) -> None:
        (x0, y0), (x1, y1) = self._at(left, top), self._at(right, bottom)
        corners = [round(value) for value in (min(x0, x1), y0, max(x0, x1), y1)]
        self.draw.rounded_rectangle(corners, int(radius * self.scale * _ZOOM), fill)

    def oval(self, x: float, y: float, across: float, down: float, fill: Colour) -> None:
        (x0, y0), (x1, y1) = self._at(x - across, y - down), self._at(x + across, y + down)
        self.draw.ellipse((min(x0, x1), y0, max(x0, x1), y1), fill)

    def shape(self, points: list[Point], fill: Colour) -> None:
        self.draw.polygon([self._at(*point) for point in points], fill)

    def limb(self, start: Point, end: Point, width: float, fill: Colour) -> None:
        self.draw.line([self._at(*start), self._at(*end)], fill, round(width * self.scale * _ZOOM))
        for point in (start, end):
            self.oval(*point, width / 2 - 0.2, width / 2 - 0.2, fill)


def _tint(hue: float, saturation: float, value: float) -> Colour:
    red, green, blue = (round(255 * channel) for channel in colorsys.hsv_to_rgb(hue % 1, saturation, value))
    return red, green, blue


def _shade(colour: Colour, factor: float) -> Colour:
    red, green, blue = (min(255, round(channel * factor)) for channel in colour)
    return red, green, blue


def _draw_street(pen: _Pen, rng: random.Random) -> Colour:
    """Draw a wall with windows and a tree, and return the colour of the pavement."""
    wall = _tint(rng.random(), rng.uniform(0.1, 0.45), rng.uniform(0.6, 0.95))
    ground = _tint(rng.random(), rng.uniform(0.03, 0.25), rng.uniform(0.5, 0.85))
    horizon = rng.uniform(55, 95)
    pen.box(0, 0, WIDTH, HEIGHT, wall)
    pane, step = _tint(rng.uniform(0.5, 0.65), 0.3, rng.uniform(0.5, 1)), rng.randint(20, 34)
    first = rng.randint(-step, 0)
    for y in range(rng.randint(-12, 8), int(horizon) - 20, step + 4):
        for x in range(first, WIDTH, step):
            pen.box(x, y, x + 0.55 * step, y + 0.65 * step, pane, 1)
    pen.box(0, horizon, WIDTH, HEIGHT, ground)
    pen.box(0, horizon, WIDTH, horizon + 2, _shade(ground, 0.8))
    if rng.random() < 0.4:
        trunk = rng.choice([4, WIDTH - 4]) + rng.uniform(-6, 6)
        pen.box(trunk - 2, horizon - 35, trunk + 2, horizon + 5, (112, 84, 60))
        pen.oval(trunk, horizon - 44, 15, 19, _tint(rng.uniform(0.1, 0.38), 0.55, rng.uniform(0.5, 0.75)))
    return ground


def _draw_person(pen: _Pen, who: _Person, rng: random.Random) -> None:
    """Draw somebody 112 units tall in mid-stride, with the origin between the feet."""
    half, stride, swing = who.build, rng.uniform(0, 8), rng.uniform(1, 7)
    if who.style == "long":
        pen.box(-10, -106, 10, -84, who.hair, 5)
    for side, light in ((-1, 0.86), (1, 1.0)):
        hip, knee, foot = (side * half / 2, -52), (side * (half + stride) / 2, -30), (side * (4 + stride), -6)
        lower = who.bottom if who.cut == "trousers" else who.skin
        pen.limb(knee, foot, 7.5, _shade(lower, light))
        pen.limb(hip, knee, half - 1, _shade(who.skin if who.cut == "skirt" else who.bottom, light))
        pen.box(foot[0] - 4, -5, foot[0] + 7, 0, _shade(who.shoes, light), 2)
        shoulder, elbow = (side * half, -85), (side * (half + 2 + swing / 2), -70)
        hand = (side * (half + 2 + swing), -55)
        pen.limb(elbow, hand, 5, _shade(who.top if who.long_sleeves else who.skin, light))
        pen.limb(shoulder, elbow, 6.5, _shade(who.top, light * 0.93))
        pen.oval(hand[0], hand[1] + 2, 2.8, 2.8, who.skin)
    if who.cut == "skirt":
        pen.shape([(-half, -57), (half, -57), (half + 5, -31), (-half - 5, -31)], who.bottom)
    else:
        pen.box(-half, -58, half, -47, who.bottom, 2)

    pen.box(-2.5, -95, 2.5, -87, _shade(who.skin, 0.9))
    pen.box(-half, -89, half, -54, who.top, 3)
    if who.pattern == "stripes":
        for y in range(-84, -57, 7):
            pen.box(-half, y, half, y + 3, who.trim)
    elif who.pattern == "band":
        pen.box(-half, -78, half, -68, who.trim)
    elif who.pattern == "jacket":
        pen.box(-3, -89, 4, -54, who.trim)
    elif who.pattern == "badge":
        pen.oval(0.5, -74, 5.5, 5.5, who.trim)
    if who.bag:
        pen.limb((half - 3, -88), (-half, -60), 1.8, _shade(who.bag, 0.75))
        pen.box(-half - 8, -62, -half + 5, -46, who.bag, 2.5)

    if who.style == "bun":
        pen.oval(-4, -111, 4, 4, who.hair)
    pen.oval(-0.5, -102.5, 9, 9, who.hair)
    pen.oval(1, -98.5, 7, 7, who.skin)
    if who.style == "cap":
        pen.box(-9, -112, 8, -104, who.trim, 3)
        pen.box(0, -106, 13, -104, _shade(who.trim, 0.8))
    for x in (-0.5, 4.5):
        pen.oval(x, -99.5, 0.7, 0.9, (40, 32, 32))


def _draw_obstacle(image: Image.Image, rng: random.Random) -> None:
    """Hide part of the person behind a hedge, a car, a sign, a pillar or a passer-by."""
    pen, top = _Pen(image), rng.uniform(72, 92)
    paint = _tint(rng.random(), rng.uniform(0.25, 0.6), rng.uniform(0.55, 0.9))
    edge = rng.choice([0, WIDTH])
    kind = rng.choice(["hedge", "car", "sign", "pillar", "person"])
    if kind == "hedge":
        pen.box(0, top + 12, WIDTH, HEIGHT, (58, 112, 62))
        for _ in range(18):
            leaves = _tint(rng.uniform(0.25, 0.36), 0.55, rng.uniform(0.42, 0.66))
            pen.oval(rng.uniform(0, WIDTH), rng.uniform(top + 8, HEIGHT), 11, 9, leaves)
    elif kind == "car":
        pen = _Pen(image, (edge, top), facing=-1 if edge else 1)
        pen.box(-20, -4, 34, 24, paint, 10)
        pen.box(-8, 0, 28, 13, (198, 224, 238), 5)
        pen.box(-20, 15, 62, 40, paint, 7)
        pen.oval(36, 40, 10, 10, (40, 40, 44))
        pen.oval(36, 40, 4.5, 4.5, (190, 190, 196))
    elif kind == "sign":
        left = rng.uniform(4, 20)
        pen.box(left, top, left + 40, HEIGHT + 4, paint, 3)
        for row in range(3):
            pen.box(
                left + 6, top + 8 + 9 * row, left + rng.uniform(20, 34), top + 11 + 9 * row, (245, 243, 235)
            )
    elif kind == "pillar":
        span, stone = rng.uniform(22, 30), _tint(rng.random(), 0.12, rng.uniform(0.55, 0.85))
        pen.box(edge - span, 0, edge + span, HEIGHT, _shade(stone, 0.85))
        pen.box(edge - span + 4, 0, edge + span - 4, HEIGHT, stone)
    else:
        origin = (abs(edge - rng.uniform(2, 9)), rng.uniform(160, 175))
        _draw_person(_Pen(image, origin, 1.15, rng.choice([-1, 1])), _Person.random(rng), rng)


def _photograph(who: _Person, light: list[float], occluded: bool, rng: random.Random) -> Image.Image:
    image = Image.new("RGB", (WIDTH * _ZOOM, HEIGHT * _ZOOM))
    ground = _draw_street(_Pen(image), rng)
    feet = (WIDTH / 2 + rng.uniform(-5, 5), rng.uniform(119, 126))
    pen = _Pen(image, feet, rng.uniform(0.9, 1.04), rng.choice([-1, 1]))
    pen.oval(0, -1, 19, 3.5, _shade(ground, 0.75))
    _draw_person(pen, who, rng)
    if occluded:
        _draw_obstacle(image, rng)
    pixels = np.asarray(image.reduce(_ZOOM)) * np.array(light, np.float32) * rng.uniform(0.92, 1.08)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def drawn_people(count: int) -> list[Image.Image]:
    """So many different people, every fourth of them occluded, and the same every time."""
    rng = random.Random(0)
    return [_photograph(_Person.random(rng), [1.0] * 3, number % 4 == 3, rng) for number in range(count)]


def draw_dataset(
    root: Path, *, train_ids: int, test_ids: int, shots: int, cameras: int = 3, seed: int = 0
) -> None:
    """Write `shots` JPEGs of each identity to train/, query/ and gallery/, for the data set `folder`.

    Identities count from 1, the training ones first, and their shots go round the cameras. A quarter
    of a test identity's shots, and at least one, are queries. Every query is occluded, as are a
    quarter of the training images. The same arguments give the same files.
    """
    if cameras < 1 or shots < (2 if test_ids else 1):
        raise UserError("A synthetic set needs a camera, and two shots of each test identity.")
    rng = random.Random(seed)
    lights = [[level * rng.uniform(0.9, 1.1) for _ in "RGB"] for level in np.linspace(1.03, 0.85, cameras)]
    for pid in range(1, train_ids + test_ids + 1):
        who = _Person.random(rng)
        for shot in range(shots):
            split = "train" if pid <= train_ids else "query" if shot < max(1, shots // 4) else "gallery"
            camera = (pid + shot) % cameras
            occluded = split == "query" or (split == "train" and rng.random() < 0.25)
            path = Path(root) / split / f"{pid:04d}_c{camera + 1}s1_{shot:06d}_00.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            _photograph(who, lights[camera], occluded, rng).save(path, quality=92)
