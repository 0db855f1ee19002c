"""Parsing YAML that may be careless or hostile."""

from typing import Any

import yaml

from ..errors import UserError

MOST_DEPTH, MOST_ALIASES = 12, 20  # 20 aliases can multiply a text only some thousand times


def parse_yaml(text: str | bytes, source: object) -> Any:
    """Plain data, or an error that names `source`."""
    try:
        _check_size(text)
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(
            f"{source} is not valid YAML: {' '.join(str(error).split())}. Mend that place."
        ) from error


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """PyYAML would keep only the last of two equal keys, and so drop a whole section unseen."""
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen and name != "<<":
                raise ValueError(f"'{name}' stands twice, again on line {key.start_mark.line + 1}")
            seen.add(name)
        return super().construct_mapping(node, deep)


def _check_size(text: str | bytes) -> None:
    inside: list[str | None] = []
    aliases = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            inside.append(event.anchor)
        elif isinstance(event, yaml.CollectionEndEvent):
            inside.pop()
        elif isinstance(event, yaml.AliasEvent):
            aliases += 1
            if event.anchor in inside:
                raise ValueError(f"the alias *{event.anchor} holds itself")
        if len(inside) > MOST_DEPTH or aliases > MOST_ALIASES:
            raise ValueError(f"it is nested over {MOST_DEPTH} deep, or has over {MOST_ALIASES} aliases")
