"""What the user asked for, in a config file, main.py's flags and KEY VALUE words."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import UserError, check_name
from .keys import DEFAULTS, Config, convert
from .sources import read_config, stacked


@dataclass(frozen=True)
class Overrides:
    config_file: str = ""
    root: str | None = None
    sources: Sequence[str] | None = None
    targets: Sequence[str] | None = None
    transforms: Sequence[str] | None = None
    words: Sequence[str] = ()

    def settings(self, defaults: Config = DEFAULTS) -> Config:
        """The checked values by dotted key. Words beat flags, and flags beat the file."""
        flags: Config = {"data.root": self.root} if self.root else {}
        words: list[str] = []
        for flag in ("sources", "targets", "transforms"):
            if values := list(getattr(self, flag) or ()):
                # argparse hands a list flag the KEY VALUE words that follow it. No name has a dot.
                keys = (
                    i for i, word in enumerate(values) if "." in word.partition("=")[0] or word in defaults
                )
                end = next(keys, len(values))
                flags[f"data.{flag}"] = values[:end]
                words += values[end:]
        words += self.words
        for key in words[::2]:
            check_name("config key", key, defaults)
        if len(words) % 2:
            raise UserError(f"Config key {words[-1]} has no value. Give overrides as KEY VALUE pairs.")

        given: Config = {}
        in_file = read_config(self.config_file) if self.config_file else {}
        for layer in (in_file, flags, dict(zip(words[::2], words[1::2]))):
            typed = {key: convert(key, value, defaults) for key, value in layer.items()}
            own: dict[str, Any] = typed.pop("data.sets", {})
            for key in typed.keys() & {"data.sources", "data.targets", "data.validation_sets"}:
                typed[key] = named_sets(typed[key], own)
            given = stacked(given, typed | ({"data.sets": own} if own else {}))
        return given


def named_sets(names: Iterable[str], sets: dict[str, Any]) -> list[str]:
    """The names of data sets, each once. Those given as NAME=PATH are added to `sets`."""
    bare = []
    for text in names:
        name, own, path = text.partition("=")
        if own and not (path and re.fullmatch(r"\w[\w-]*", name)):
            raise UserError(
                f"Give an own set as NAME=PATH, with a name of letters, digits, _ and -, not {text}."
            )
        if own and sets.setdefault(name, path) != path:
            raise UserError(f"The data set '{name}' is given twice, as {sets[name]} and {path}. Rename one.")
        bare.append(name)
    return list(dict.fromkeys(bare))
