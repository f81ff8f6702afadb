"""What is to change in a file of cases, and the edits to text that carry it out."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from enum import Enum
from typing import Any, NamedTuple

Record = dict[str, Any]


class Removal(Enum):
    REMOVE = "remove"


REMOVE = Removal.REMOVE
"""As the new value of a key, takes the key out. None would set it to null."""


class Changes(NamedTuple):
    """Cases are named by their position in the file."""

    updated: dict[int, Record]
    deleted: set[int]
    added: list[Record]


class Splice(NamedTuple):
    start: int
    end: int
    text: str = ""


def regrouped(values: Record, is_object: Callable[[str], bool]) -> Record:
    """Dotted keys go back together where the file writes their object as one."""
    grouped: Record = {}
    for path, value in values.items():
        head, _, rest = path.partition(".")
        if rest and is_object(head) and head not in values:
            grouped.setdefault(head, {})[rest] = value
        else:
            grouped[path] = value
    return grouped


def spliced(text: str, splices: Iterable[Splice]) -> str:
    pieces, done = [], 0
    for splice in sorted(splices, key=lambda splice: splice[:2]):
        pieces += [text[done : splice.start], splice.text]
        done = max(done, splice.end)
    return "".join([*pieces, text[done:]])


def line_end(text: str) -> str:
    found = re.search(r"\r\n?|\n", text)
    return found[0] if found else "\n"


def lines_added(text: str, position: int, lines: Iterable[str], end: str) -> Splice:
    """Whole lines, put in at the start of a line or at the end of the text."""
    added = "".join(line + end for line in lines)
    unfinished = added and position and text[position - 1] not in "\r\n"
    return Splice(position, position, end + added if unfinished else added)


def relisted(
    text: str,
    opening: int,
    spans: Sequence[tuple[int, int]],
    removed: Collection[int],
    added: Sequence[str],
) -> Iterator[Splice]:
    """Take items out of a bracketed list and add others, spaced like those that are there."""
    last = max((index for index in range(len(spans)) if index not in removed), default=-1)
    yield from (Splice(spans[index][0], spans[index + 1][0]) for index in removed if index < last)
    end = spans[-1][1] if spans else opening + 1
    start = spans[last][1] if last >= 0 else spans[0][0] if spans else end
    comma = "," + (line_break_before(text, spans[-1][0]) or " " if spans else " ")
    yield Splice(start, end, comma.join(["", *added] if last >= 0 else added))


def line_break_before(text: str, position: int) -> str:
    """The line end and indent that lead up to `position`, if it is the first thing on its line."""
    found = re.search(r"(\r\n?|\n)[ \t]*\Z", text[max(position - 200, 0) : position])
    return found[0] if found else ""
