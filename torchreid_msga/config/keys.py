"""The schema as dotted keys: their defaults and rules, and turning what users type into checked values."""

from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from ..errors import UserError, check_name
from .schema import Added, Paper, Rule, Section, Settings
from .yaml_text import parse_yaml

Config = dict[str, Any]


def _fields(section: type[Section], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in section.model_fields.items():
        if field.is_required():
            yield from _fields(field.annotation, f"{prefix}{name}.")  # type: ignore[arg-type]
        else:
            yield prefix + name, field


def _marks(kind: type) -> dict[str, Any]:
    return {key: mark for key, field in FIELDS.items() for mark in field.metadata if isinstance(mark, kind)}


FIELDS = dict(_fields(Settings))
DEFAULTS: Config = {key: field.default for key, field in FIELDS.items()}
PAPER_DEFAULTS: Config = {key: mark.value for key, mark in _marks(Paper).items()}
ADDED_VALUES = {key: mark.values for key, mark in _marks(Added).items()}


def keys_with(*rules: Rule) -> list[str]:
    """The keys that have any of these rules, in the schema's order."""
    return [key for key, field in FIELDS.items() if any(rule in field.metadata for rule in rules)]


@cache
def _adapter(key: str) -> TypeAdapter:
    field = FIELDS[key]
    checked: Any = Annotated[(field.annotation, None, *field.metadata)]
    return TypeAdapter(checked, config=Section.model_config)


def _as_typed(value: Any, default: Any) -> Any:
    """Undo what a shell or YAML makes of a value, before it is validated."""
    if isinstance(default, str):
        return "" if value is None else str(value).lower() if isinstance(value, bool) else value
    if isinstance(value, str):
        value = parse_yaml(f"[{value[1:-1]}]" if value.startswith("(") else value, "it")
    if isinstance(default, list):
        return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]
    if isinstance(value, bool) and not isinstance(default, bool):
        return str(value)  # which is no number
    return value


def convert(key: str, value: Any, defaults: Config = DEFAULTS) -> Any:
    """`value`, from a file or the command line, in the key's type and range.

    `defaults` may hold further keys, as those of a changed main.py. They are read like their defaults.
    """
    check_name("config key", key, defaults)
    try:
        typed = _as_typed(value, defaults[key])
        if key not in FIELDS:
            return typed if defaults[key] is None else TypeAdapter(type(defaults[key])).validate_python(typed)
        typed = _in_lower_case(key, typed)
        return _adapter(key).dump_python(_adapter(key).validate_python(typed))
    except ValidationError as error:
        reason = error.errors()[0]["msg"].replace("Input should", "It must")
    except UserError as error:
        raise UserError(f"{key}: {error}") from None
    raise UserError(f"{key} cannot be {value!r}. {reason}; its default is {defaults[key]!r}.")


def _in_lower_case(key: str, value: Any) -> Any:
    """A choice, or a list of them, as the schema spells it. A misspelt one gets the nearest named."""
    kind = FIELDS[key].annotation
    if get_origin(kind) is list:
        (kind,) = get_args(kind)
    if get_origin(kind) is not Literal:
        return value
    names = [str(name).lower() for name in (value if isinstance(value, list) else [value])]
    for name in names:
        check_name("choice", name, get_args(kind))
    return names if isinstance(value, list) else names[0]
