"""Rows of captioned tiles. Ranked lists, views and heat maps are all rows, in files and on pages."""

from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw

from .pictures import INK, MUTED, RIGHT, RULE, WRONG, font, wrap

WIDTH, HEIGHT = 96, 192
GAP, LINE, BADGE = 10, 16, 24
CAPTION_LINES = 3


class Tile(NamedTuple):
    """An image that `fit` has sized. It gets a tick if `correct`, a cross if not, and no mark for None."""

    image: Image.Image
    caption: str
    correct: bool | None = None


class Row(NamedTuple):
    """The first tile is the subject, and stands apart from the rest."""

    caption: str
    tiles: list[Tile]


def fit(image: Image.Image) -> Image.Image:
    """`image` at the size of a tile, in its own proportions."""
    scale = min(WIDTH / image.width, HEIGHT / image.height)
    width, height = (max(1, round(side * scale)) for side in image.size)
    tile = Image.new("RGB", (WIDTH, HEIGHT), "#eef1f5")
    tile.paste(image.resize((width, height)), ((WIDTH - width) // 2, (HEIGHT - height) // 2))
    return tile


def draw_rows(rows: Sequence[Row], across: int = 1) -> Image.Image:
    """One picture of the rows, with `across` of them side by side."""
    width = _left(max(2, *(len(row.tiles) for row in rows)))
    drawn = [_draw_row(row, width) for row in rows]
    lines = [drawn[start : start + across] for start in range(0, len(drawn), across)]
    heights = [max(part.height for part in line) for line in lines]
    picture = Image.new("RGB", (width * len(lines[0]), sum(heights)), "white")
    for number, line in enumerate(lines):
        for column, part in enumerate(line):
            picture.paste(part, (column * width, sum(heights[:number])))
    return picture


def _left(column: int) -> int:
    return GAP + column * (WIDTH + GAP) + (column > 0) * (GAP + 1)


def _draw_row(row: Row, width: int) -> Image.Image:
    heading = wrap(row.caption, font(13, bold=True), width - 2 * GAP, 2)
    captions = [wrap(tile.caption, font(12), WIDTH, CAPTION_LINES) for tile in row.tiles]
    top = GAP + len(heading) * (LINE + 4)
    bottom = top + HEIGHT - 1
    picture = Image.new("RGB", (width, bottom + max(map(len, captions)) * LINE + GAP), "white")
    pen = ImageDraw.Draw(picture)
    for number, line in enumerate(heading):
        pen.text((GAP, GAP + number * (LINE + 4)), line, INK, font(13, bold=True))
    pen.line([_left(1) - GAP - 1, top, _left(1) - GAP - 1, bottom], RULE)
    for column, (tile, caption) in enumerate(zip(row.tiles, captions)):
        left = _left(column)
        picture.paste(tile.image, (left, top))
        for number, line in enumerate(caption):
            pen.text((left + WIDTH // 2, bottom + 5 + number * LINE), line, MUTED, font(12), "ma")
        if tile.correct is not None:
            colour, sign = (RIGHT, "✓") if tile.correct else (WRONG, "✕")
            pen.rectangle([left, top, left + WIDTH - 1, bottom], outline=colour, width=4)
            pen.rectangle([left, top, left + BADGE, top + BADGE], colour)
            centre = left + BADGE // 2 + 1, top + BADGE // 2 + 1
            pen.text(centre, sign, "white", font(18, bold=True), "mm", stroke_width=1)
    return picture
