"""Edits to YAML that leave all other text, comments included, as it is.

A library that loads and dumps would respell the scalars, and `007` must stay `007`.
"""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import yaml

from noworse.core.errors import InputError, Where
from noworse.files.splices import (
    REMOVE,
    Changes,
    Record,
    Splice,
    line_end,
    lines_added,
    relisted,
    spliced,
)
from noworse.files.yaml_tree import Unquoted, untyped

_BREAK = re.compile("\r\n?|[\n\x85\u2028\u2029]")


class Node(NamedTuple):
    start: int
    end: int
    event: Any
    children: list["Node"]

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.event, yaml.MappingStartEvent)

    @property
    def is_flow(self) -> bool:
        return bool(getattr(self.event, "flow_style", False))

    def entries(self) -> dict[str, tuple["Node", "Node"]]:
        pairs = zip(self.children[::2], self.children[1::2], strict=True)
        return {getattr(key.event, "value", ""): (key, value) for key, value in pairs}


def edit_yaml(text: str, changes: Changes, records: list[Record], list_key: str) -> str:
    """`records` are the cases as they were read, so that unchanged values can be left alone.

    They are the whole file, or stand under `list_key`.
    """
    editor = _Editor(text)
    listed = editor.root
    if listed and listed.is_mapping:
        if list_key in listed.entries():
            listed = listed.entries()[list_key][1]
        elif changes.added or changes.deleted:
            return edit_yaml(editor.as_list(listed), changes, records, list_key)
        else:
            return spliced(text, editor.set(listed, changes.updated[0], records[0]))
    cases = listed.children if listed else []
    splices = list(editor.relist(listed, changes))
    for position, values in changes.updated.items():
        splices += editor.set(cases[position], values, records[position])
    return spliced(text, splices)


def with_key(text: str, keys: Sequence[str], value: Any, where: Where) -> str:
    """`keys` lead through sections that exist, in any letter case, to a key that need not."""
    editor, entry = _Editor(text), _entry(keys[-1], value)
    section = node = editor.root
    for depth, key in enumerate(keys, 1):
        section, entries = node, node.entries() if node and node.is_mapping else {}
        node = next((v for name, (_, v) in entries.items() if key in (name, name.lower())), None)
        shared = node and _has_anchor(node, inside=depth == len(keys))
        if shared or not (section and section.is_mapping):
            raise InputError(
                "This part of the spec is shared through a YAML anchor, so it is not edited.",
                f"Write `{entry}` there yourself, or spell the section out.",
                where,
            )
    assert section
    if node:
        gap = " " * (text[node.start - 1] == ":")
        return spliced(text, [Splice(node.start, node.end, gap + inline(value))])
    # First in its section, since a block of text at the end would take in what follows it.
    start = section.start + section.is_flow
    after = ", " if section.is_flow else editor.newline + " " * section.event.start_mark.column
    return spliced(text, [Splice(start, start, entry + after)])


def _has_anchor(node: Node, inside: bool) -> bool:
    """An alias has its anchor's name too."""
    return bool(node.event.anchor) or (inside and any(_has_anchor(n, True) for n in node.children))


class _Editor:
    def __init__(self, text: str) -> None:
        self.text = text
        self.newline = line_end(text)
        self.line_starts = [0, *(found.end() for found in _BREAK.finditer(text)), len(text)]
        self.events = yaml.parse(text, yaml.CSafeLoader)
        first = next((event for event in self.events if isinstance(event, yaml.NodeEvent)), None)
        self.root = self._node(first) if first else None

    def as_list(self, case: Node) -> str:
        body = self.text[case.start : case.end].replace(self.newline, self.newline + "  ")
        return spliced(self.text, [Splice(case.start, case.end, "- " + body)])

    def relist(self, listed: Node | None, changes: Changes) -> Iterator[Splice]:
        cases = listed.children if listed else []
        if listed and listed.is_flow and cases:
            added = [inline(record) for record in changes.added]
            spans = [case[:2] for case in cases]
            yield from relisted(self.text, listed.start, spans, changes.deleted, added)
            return
        for position in changes.deleted:
            yield Splice(self._dash_line(cases[position]), self._next_line(cases[position].end))
        if listed and not cases:
            yield Splice(listed.start, listed.end)
        margin = self._margin(self._dash_line(cases[0])) if cases else ""
        lines = [
            f"{margin}{' ' if index else '-'} {_entry(key, value)}"
            for record in changes.added
            for index, (key, value) in enumerate(record.items())
        ]
        end = self._next_line(listed.end) if listed else len(self.text)
        yield lines_added(self.text, end, lines, self.newline)

    def set(self, mapping: Node, values: Record, old: Record) -> Iterator[Splice]:
        entries = mapping.entries()
        removed = {index for index, key in enumerate(entries) if values.get(key) is REMOVE}
        values = {key: value for key, value in values.items() if value is not REMOVE}
        for key in values.keys() & entries.keys():
            yield from self._update(*entries[key], values[key], old[key])
        added = [_entry(key, value) for key, value in values.items() if key not in entries]
        spans = [(key.start, value.end) for key, value in entries.values()]
        if mapping.is_flow:
            yield from relisted(self.text, mapping.start, spans, removed, added)
        else:
            yield from self._reenter(spans, removed, added)

    def _update(self, key: Node, node: Node, value: Any, old: Any) -> Iterator[Splice]:
        if node.is_mapping and isinstance(value, dict) and value.keys() & node.entries().keys():
            yield from self.set(node, dict.fromkeys(old, REMOVE) | value, old)
        elif repr(untyped(old)) != repr(value):
            yield Splice(key.end, node.end, ": " + inline(value))

    def _reenter(
        self, spans: list[tuple[int, int]], removed: Collection[int], added: list[str]
    ) -> Iterator[Splice]:
        margin = " " * (spans[0][0] - self._line_start(spans[0][0]))
        for start, end in (spans[index] for index in removed):
            line = self._line_start(start)
            # The first key shares its line with the dash, which must stay.
            on_dash = self.text[line:start].strip()
            yield Splice(start, end) if on_dash else Splice(line, self._next_line(end))
        lines = [margin + entry for entry in added]
        yield lines_added(self.text, self._next_line(spans[-1][1]), lines, self.newline)

    def _node(self, event: Any) -> Node:
        start, end = self._offset(event.start_mark), self._offset(event.end_mark)
        children = []
        if isinstance(event, yaml.CollectionStartEvent):
            while not isinstance(inner := next(self.events), yaml.CollectionEndEvent):
                children.append(self._node(inner))
            end = self._offset(inner.end_mark) if event.flow_style else children[-1].end
        # A block scalar ends only where the next thing starts.
        elif getattr(event, "style", None) in ("|", ">"):
            body = self.text[start:end]
            tail = _BREAK.search(body, len(body.rstrip()))
            end = start + tail.start() if tail else end
        return Node(start, end, event, children)

    def _offset(self, mark: Any) -> int:
        return int(self.line_starts[mark.line] + mark.column)

    def _line_start(self, position: int) -> int:
        return self.line_starts[
            bisect_right(self.line_starts, position, hi=len(self.line_starts) - 1) - 1
        ]

    def _next_line(self, position: int) -> int:
        found = _BREAK.search(self.text, position)
        return found.end() if found else len(self.text)

    def _dash_line(self, case: Node) -> int:
        line = self._line_start(case.start)
        while line and not self.text[line : case.start].lstrip(" ").startswith("-"):
            line = self._line_start(line - 1)
        return line

    def _margin(self, line: int) -> str:
        return self.text[line : self.text.index("-", line)]


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    needs_quotes = not text.isprintable() or untyped(Unquoted(text)) != text
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, '"' if needs_quotes else None)


_Dumper.add_representer(str, _represent_text)


def inline(value: Any) -> str:
    """On one line, in a form that is valid both in a block and between brackets."""
    listed = yaml.dump(
        [value],
        Dumper=_Dumper,
        default_flow_style=True,
        sort_keys=False,
        allow_unicode=True,
        width=2**31,
    )
    return listed.strip()[1:-1]


def _entry(key: str, value: Any) -> str:
    return f"{inline(key)}: {inline(value)}"
