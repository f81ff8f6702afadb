"""Writes YAML into a spec, and leaves every other character as it was."""

import json
import re
from collections.abc import Sequence
from typing import Any

import yaml

from noworse.core.errors import InputError, Where


def with_key(text: str, keys: Sequence[str], value: Any, where: Where) -> str:
    """`keys` lead through sections that exist, to a key that need not."""
    written = flow(value)
    refusal = InputError(
        "This part of the spec is shared through a YAML anchor, so it is not edited.",
        f"Write `{keys[-1]}: {written}` there yourself, or spell the section out.",
        where,
    )
    node: yaml.Node | None = yaml.compose(text, yaml.SafeLoader)
    for key in keys:
        if not isinstance(section := node, yaml.MappingNode):
            raise refusal
        node = next((item for name, item in section.value if key in _spellings(name)), None)
        # An alias gives the anchored node, whose text starts at the `&`.
        if node and text.startswith("&", node.start_mark.index):
            raise refusal
    if node:
        return text[: node.start_mark.index] + written + text[_end(node) :]
    assert isinstance(section, yaml.MappingNode)
    return _inserted(text, section, f"{keys[-1]}: {written}")


def _spellings(name: yaml.Node) -> tuple[str, str]:
    return name.value, name.value.lower()


def _inserted(text: str, section: yaml.MappingNode, entry: str) -> str:
    start = section.start_mark
    if section.flow_style:
        return f"{text[: start.index + 1]}{entry}, {text[start.index + 1 :]}"
    line_end = "\r\n" if "\r\n" in text else "\n"
    return f"{text[: start.index]}{entry}{line_end}{' ' * start.column}{text[start.index :]}"


def _end(node: yaml.Node) -> int:
    """The parser's own end for an indented section lies past the comments that follow it."""
    if not isinstance(node, yaml.CollectionNode) or node.flow_style:
        return int(node.end_mark.index)
    last = node.value[-1]
    return _end(last[1] if isinstance(last, tuple) else last)


def flow(value: Any) -> str:
    """A value on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(item)}" for key, item in value.items()) + "}"
    plain = isinstance(value, str) and re.fullmatch(
        r"(?i)(?!(true|false|null)$)[a-z][\w./-]*", value
    )
    return value if plain else json.dumps(value, ensure_ascii=False)
