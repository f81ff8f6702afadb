"""YAML as a tree of text that remembers its lines. The declared type converts each value later."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

import yaml

from noworse.core.errors import InputError, Where
from noworse.files.text import MAX_CASE_BYTES, MAX_FILE_BYTES, open_text, too_large

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 2_000_000
CHARACTERS_PER_VALUE = 500
"""Long text counts as several values, since an alias multiplies it all the same."""

_NUMBER = re.compile(r"-?(0|[1-9]\d{0,99})(\.\d+)?([eE][-+]?\d{1,2})?", re.ASCII)
_NO_BREAK_SPACE = re.compile(r"^ *(?:\w+:|-)?\xa0", re.MULTILINE)
_LOST_KEY = re.compile(r"\A\s*([\w.-]+:|-)[\xa0\u2007\u202f]")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}


class Unquoted(str):
    """A scalar written without quotes: `007`, `no` and `null` are all still text."""

    __slots__ = ()


class Mapping(dict[str, Any]):
    line: int
    lines: dict[str, int]


class Sequence(list[Any]):
    line: int
    lines: list[int]


def untyped(tree: Any) -> Any:
    """Plain data for a part that no type describes, with scalars read by JSON's rules."""
    if isinstance(tree, Unquoted):
        if number := _NUMBER.fullmatch(tree):
            return float(tree) if number[2] or number[3] else int(tree)
        return _WORDS.get(tree.lower(), str(tree))
    if isinstance(tree, dict):
        return {key: untyped(value) for key, value in tree.items()}
    if isinstance(tree, list):
        return [untyped(item) for item in tree]
    return tree


def read_yaml(path: Path, limit: int = MAX_FILE_BYTES) -> Any:
    """A `Mapping`, `Sequence`, `Unquoted` or `str`; None for an empty file."""
    with open_text(path, limit=limit) as file:
        return parse_yaml(file, path)


def parse_yaml(file: TextIO, path: Path) -> Any:
    try:
        return _Builder(str(path)).build(file)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        remedy = "Indent with spaces, and quote text that holds `: ` or starts with a symbol."
        if pasted := _NO_BREAK_SPACE.search(text := _whole(file)):
            line = text.count("\n", 0, pasted.start()) + 1
            remedy = "This line has a no-break space, as pasted text does; type a plain one."
        problem = f"This is not valid YAML: {error.problem}."
        raise InputError(problem, remedy, Where(str(path), line)) from None
    except yaml.YAMLError as error:
        raise InputError(
            f"This is not valid YAML: {error}.", "Remove that character.", Where(str(path))
        ) from None


def _whole(file: TextIO) -> str:
    """The parser goes on where it was."""
    place = file.tell()
    file.seek(0)
    text = file.read()
    file.seek(place)
    return text


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _Builder:
    """Builds from the parser's events, since its own composer bounds neither depth nor aliases."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.deepest = 0
        self.values = 0
        self.aliased = 0

    def build(self, source: TextIO) -> Any:
        self.source = source
        self.events: Iterator[Any] = yaml.parse(source, yaml.CSafeLoader)
        tree = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                value = self.node(event, 0)
                if tree and value:
                    raise self.error("A second document starts here.", "Remove `---`.", event)
                tree = value or tree
        return tree

    @cached_property
    def lines(self) -> list[str]:
        return _whole(self.source).splitlines()

    def error(self, problem: str, remedy: str, event: Any) -> InputError:
        return InputError(problem, remedy, Where(self.file, _line(event)))

    def node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event, depth)
        before, deepest_before = self.values, self.deepest
        self.values += 1
        self.deepest = self.within_limit(depth, event)
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else Unquoted(event.value)
            if isinstance(value, Unquoted) and (pasted := self.pasted_key(value, event)):
                raise self.lost_key(pasted, event)
            if len(value) > MAX_CASE_BYTES:
                raise too_large(len(value), Where(self.file, _line(event)))
            self.values += len(value) // CHARACTERS_PER_VALUE
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.sequence(event, depth)
        else:
            value = self.mapping(event, depth)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.values - before, self.deepest - depth)
        self.deepest = max(self.deepest, deepest_before)
        return value

    def pasted_key(self, value: str, event: Any) -> re.Match[str] | None:
        """After another key on the same line, such words can only be text."""
        if not (pasted := _LOST_KEY.match(value)):
            return None
        start = event.start_mark
        before = self.lines[start.line][: start.column]
        return None if before.rstrip().endswith(":") else pasted

    def lost_key(self, pasted: re.Match[str], event: Any) -> InputError:
        return self.error(
            f"A no-break space after `{pasted[1]}` makes it a part of the text.",
            "Pasted text often has one. Type a plain space, or quote the text if it is meant.",
            event,
        )

    def within_limit(self, depth: int, event: Any) -> int:
        if depth > MAX_DEPTH:
            raise self.error(f"This is nested over {MAX_DEPTH} deep.", "Flatten it.", event)
        return depth

    def alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self.anchors:
            raise self.error(
                f"`*{event.anchor}` refers to nothing above it.", "If it is text, quote it.", event
            )
        value, size, height = self.anchors[event.anchor]
        self.deepest = max(self.deepest, self.within_limit(depth + height, event))
        self.values += size
        self.aliased += size
        if self.aliased > MAX_ALIASED_VALUES:
            raise self.error(
                f"Aliases expand to over {MAX_ALIASED_VALUES:,} values.", "Nest fewer.", event
            )
        return value

    def sequence(self, start: Any, depth: int) -> Sequence:
        items = Sequence()
        items.line, items.lines = _line(start), []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.lines.append(_line(event))
            items.append(self.node(event, depth + 1))
        return items

    def mapping(self, start: Any, depth: int) -> Mapping:
        entries = Mapping()
        entries.line, entries.lines = _line(start), {}
        bases: list[Any] = []
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key = self.node(event, depth + 1)
            value = self.node(next(self.events), depth + 1)
            if not isinstance(key, str):
                raise self.error("A key must be text.", "Quote text that starts with `{`.", event)
            if isinstance(key, Unquoted) and key != key.strip():
                problem = f"The key `{key.strip()}` starts or ends with a no-break space."
                raise self.error(problem, "Pasted text often has one. Type a plain space.", event)
            if key in entries:
                first = entries.lines[key]
                raise self.error(f"`{key}` is also set on line {first}.", "Keep one.", event)
            if key == "<<" and isinstance(key, Unquoted):
                bases = value if isinstance(value, list) else [value]
                if not all(isinstance(base, Mapping) for base in bases):
                    raise self.error("`<<` merges mappings only.", "Alias a mapping.", event)
            else:
                entries[str(key)] = value
                entries.lines[str(key)] = _line(event)
        for base in bases:
            for key in base:
                entries.setdefault(key, base[key])
                entries.lines.setdefault(key, base.lines[key])
        return entries
