"""Own sets, and the patterns that say where their file names hold the labels."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from ...errors import UserError
from .listing import LabelledImage
from .names import label

_PART = re.compile(r"\{(\w*)(?::([1-9][0-9]?))?\}|\*|.", re.DOTALL)
EXAMPLE = "{identity:4}{camera:4}.png"


def place_and_pattern(spec: str | Mapping[str, str]) -> tuple[Path, str]:
    """An entry of `data.sets`. In a plain path, the pattern starts at the first part with a { or a *."""
    if isinstance(spec, Mapping):
        return Path(spec["path"]).expanduser().absolute(), spec.get("pattern", "")
    parts = Path(spec).expanduser().absolute().parts
    marked = (
        i for i, part in enumerate(parts) if {"{", "*"} & set(part) and not Path(*parts[: i + 1]).exists()
    )
    start = next(marked, len(parts))
    return Path(*parts[:start]), "/".join(parts[start:])


def pattern_parser(pattern: str) -> Callable[[Path], LabelledImage | None]:
    """Reads labels from the end of a path. `{name:4}` is four characters; `{name}` and `*` are any number."""

    def expression(part: re.Match) -> str:
        if part[1] is None:
            return "[^/]*" if part[0] == "*" else re.escape(part[0])
        text = f"[^/]{{{part[2]}}}" if part[2] else "[^/]+?"
        return f"(?P<{part[1]}>{text})" if part[1] in ("identity", "camera") else text

    fields = [part[1] for part in _PART.finditer(pattern)]
    if fields.count("identity") != 1 or fields.count("camera") > 1 or re.search(r"\{\w*\}\{\w*\}", pattern):
        raise UserError(
            f"The pattern {pattern} needs {{identity}} once, and a width for fields that touch, as in "
            f"{EXAMPLE}."
        )
    compiled = re.compile(f"/{_PART.sub(expression, pattern)}$", re.IGNORECASE)

    def parse(path: Path) -> LabelledImage | None:
        match = compiled.search(path.as_posix())
        return match and LabelledImage(str(path), label(match["identity"]), match.groupdict().get("camera"))

    return parse
