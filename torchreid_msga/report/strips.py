"""A picture of ranked lists: each row is a query and its nearest gallery images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..data.images import read_image
from ..errors import UserError
from .pictures import save_picture
from .rows import Row, Tile, draw_rows, fit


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

    def row(self) -> Row:
        """The strip with its images read."""
        shown = [Match(self.query, "query"), *self.matches]
        return Row(self.caption, [Tile(fit(read_image(m.path)), m.caption, m.correct) for m in shown])


def draw_strips(strips: Sequence[Strip], path: str | Path) -> None:
    """Write the ranked lists to `path`, a .png, .jpg or .webp file."""
    if not strips:
        raise UserError(f"There is no ranked list to draw in {path}. Give at least one query.")
    save_picture(draw_rows([strip.row() for strip in strips]), path)
