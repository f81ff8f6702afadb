"""promptfoo's own assertions on the text of an output, for where no expression can stand in."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import yaml
from jiter import from_json

from noworse.core.cases import SchemaRule
from noworse.logs.promptfoo_output import stringified
from noworse.testgen.assertions.jinja_engine import searcher
from noworse.testgen.assertions.schema_validation import schema_check

CONTAINS = re.compile(r"(i?)contains(?:-(any|all))?")
_LONGEST_OBJECT = 100_000


def text_test(kind: str, value: Any) -> Callable[[str], bool]:
    """`value` is a list of words for the kinds of `contains`, and a schema for those of JSON."""
    if contains := CONTAINS.fullmatch(kind):
        case = str.lower if contains[1] else str
        enough = any if contains[2] == "any" else all
        return lambda text: enough(case(word) in case(text) for word in value)
    if kind in ("is-json", "contains-json"):
        judge = schema_check(SchemaRule(kind, value, None)) if value else None
        found = _parsed if kind == "is-json" else _objects
        return lambda text: any(not (judge and judge(each, None)) for each in found(text))
    if kind == "regex" and (search := searcher(value)):
        return lambda text: bool(search(text))
    if kind == "starts-with":
        return lambda text: text.startswith(value)
    if kind == "equals" and isinstance(value, str):
        return lambda text: text == value
    if kind == "equals":
        return lambda text: any(_same(each, value) for each in _parsed(text))
    raise ValueError(f"`{kind}` is no assertion that is known")


def _same(one: Any, other: Any) -> bool:
    """Python alone takes `true` for 1."""
    return bool(one == other) and sorted(stringified(one)) == sorted(stringified(other))


def _parsed(text: str) -> list[Any]:
    try:
        return [from_json(text.encode(), allow_inf_nan=False)]
    except ValueError:
        return []


def _objects(text: str) -> Iterator[Any]:
    """promptfoo pairs braces, closes those left open, and reads what they hold as YAML."""
    end = 0
    for start in (brace.start() for brace in re.finditer("{", text)):
        if start >= end:
            part, unclosed = _braced(text[start : start + _LONGEST_OBJECT])
            with suppress(yaml.YAMLError, ValueError, RecursionError):
                yield from _parsed(part + "}" * unclosed) or [yaml.safe_load(part + "}" * unclosed)]
                end = start + len(part)


def _braced(text: str) -> tuple[str, int]:
    depth = 0
    for brace in re.finditer("[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return text[: brace.end()], 0
    return text, depth
