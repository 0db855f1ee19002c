"""A picture of ranked lists: each row is a query and its nearest gallery images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

from ..data.images import read_image
from ..errors import UserError
from .pictures import INK, MUTED, RIGHT, RULE, WRONG, font, save_picture, wrap

TILE = WIDTH, HEIGHT = 96, 192
GAP, LINE, BADGE = 10, 16, 24
CAPTION_LINES = 3


@dataclass(frozen=True)
class Match:
    """A gallery image. It gets a tick if `correct`, a cross if not, and no mark if that is unknown."""

    path: str
    caption: str
    correct: bool | None = None


@dataclass(frozen=True)
class Strip:
    """A query image and its matches, nearest first. The caption stands above the row."""

    query: str
    matches: list[Match]
    caption: str = ""


def draw_strips(strips: Sequence[Strip], path: str | Path) -> None:
    """Write the ranked lists to `path`, a .png, .jpg or .webp file."""
    if not strips:
        raise UserError(f"There is no ranked list to draw in {path}. Give at least one query.")
    width = _left(max(2, *(len(strip.matches) for strip in strips)) + 1)
    rows = [_row(strip, width) for strip in strips]
    picture, top = Image.new("RGB", (width, sum(row.height for row in rows))), 0
    for row in rows:
        picture.paste(row, (0, top))
        top += row.height
    save_picture(picture, path)


def _left(column: int) -> int:
    """Where a tile starts. Column 0, the query, stands apart."""
    return GAP + column * (WIDTH + GAP) + (column > 0) * (GAP + 1)


def _row(strip: Strip, width: int) -> Image.Image:
    tiles = [Match(strip.query, "query"), *strip.matches]
    heading = wrap(strip.caption, font(13, bold=True), width - 2 * GAP, 2)
    captions = [wrap(tile.caption, font(12), WIDTH, CAPTION_LINES) for tile in tiles]
    top = GAP + len(heading) * (LINE + 4)
    row = Image.new("RGB", (width, top + HEIGHT + max(map(len, captions)) * LINE + GAP), "white")
    pen = ImageDraw.Draw(row)
    for number, line in enumerate(heading):
        pen.text((GAP, GAP + number * (LINE + 4)), line, INK, font(13, bold=True))
    pen.line([(_left(1) - GAP - 1, top), (_left(1) - GAP - 1, top + HEIGHT - 1)], RULE)
    for column, (tile, caption) in enumerate(zip(tiles, captions)):
        row.paste(_tile(tile), (_left(column), top))
        for number, line in enumerate(caption):
            pen.text(
                (_left(column) + WIDTH // 2, top + HEIGHT + 4 + number * LINE), line, MUTED, font(12), "ma"
            )
    return row


def _tile(match: Match) -> Image.Image:
    image = read_image(match.path)
    image = image.resize((max(image.width, image.height // 20), max(image.height, image.width // 20)))
    tile = ImageOps.pad(image, TILE, Image.Resampling.BILINEAR, color="#eef1f5")
    if match.correct is not None:
        colour, sign = (RIGHT, "✓") if match.correct else (WRONG, "✕")
        pen = ImageDraw.Draw(tile)
        pen.rectangle([0, 0, WIDTH - 1, HEIGHT - 1], outline=colour, width=4)
        pen.rectangle([0, 0, BADGE, BADGE], colour)
        pen.text((BADGE / 2 + 1, BADGE / 2 + 1), sign, "white", font(20, bold=True), "mm")
    return tile
