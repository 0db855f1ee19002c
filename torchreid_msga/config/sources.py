"""Reading and writing settings as YAML, and finding the shipped recipes."""

from collections.abc import Mapping
from copy import copy
from pathlib import Path
from typing import Any

import yaml

from ..errors import UserError, check_name
from .keys import FIELDS, Config
from .yaml_text import parse_yaml

_HERE = Path(__file__).parent


def flatten(tree: Mapping, prefix: str = "") -> Config:
    flat: Config = {}
    for key, value in tree.items():
        name = f"{prefix}{key}"
        flat |= (
            flatten(value, f"{name}.") if isinstance(value, Mapping) and name not in FIELDS else {name: value}
        )
    return flat


def nest(config: Config) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in config.items():
        *sections, name = key.split(".")
        node = tree
        for section in sections:
            node = node.setdefault(section, {})
        node[name] = copy(value)
    return tree


def stacked(below: Config, above: Config) -> Config:
    """`above` overrides `below`, but adds to its own sets."""
    both = all(isinstance(layer.get("data.sets"), dict) for layer in (below, above))
    return below | above | ({"data.sets": below["data.sets"] | above["data.sets"]} if both else {})


def as_yaml(config: Config) -> str:
    """The settings as a file that `--config-file` reads."""
    return yaml.safe_dump(
        nest(config), default_flow_style=None, sort_keys=False, allow_unicode=True, width=100
    )


def recipes() -> dict[str, Path]:
    """The shipped recipes by name. A wheel holds them inside the package, a checkout beside it."""
    inside, beside = _HERE.parent / "configs", _HERE.parent.parent / "configs"
    return {path.stem: path for path in sorted((inside if inside.is_dir() else beside).glob("*.yaml"))}


def read_config(source: str, folder: Path = Path(), reading: tuple[Path, ...] = ()) -> Config:
    """The settings in a YAML file or a recipe, on top of those of the one that it names as `_BASE_`."""
    path = folder / Path(source).expanduser()
    if not path.is_file():
        if Path(source).suffix or len(Path(source).parts) > 1:
            raise UserError(
                f"No config file at {path}. Check the path, or name a recipe: {', '.join(recipes())}."
            )
        check_name("recipe", source, recipes())
        path = recipes()[source]
    if path.resolve() in reading:
        raise UserError(f"{path} is its own _BASE_. Name another file there.")
    tree = parse_yaml(path.read_bytes(), path)
    if not (tree and isinstance(tree, dict)):
        raise UserError(f"{path} holds no settings. Write them as sections with `key: value` lines.")
    base = tree.pop("_BASE_", None)
    below = read_config(str(base), path.parent, (*reading, path.resolve())) if base else {}
    return stacked(below, flatten(tree))
