"""A prompt as GEPA's components, one for each sentence, so that it can merge two prompts' edits."""

import json
import re
from collections import Counter
from difflib import SequenceMatcher
from typing import NamedTuple

from noworse.optimizer.problem import Prompt

Candidate = dict[str, str]

_SLOTS = 128
"""GEPA must know every component from the start. Past so many, added sentences share one."""

_PIECE = re.compile(r"(\s*)(\S(?:[^\n]*?[.!?。！？](?=\s)|[^\n]*\S)?)")


class _Addition(NamedTuple):
    place: int
    """It stands before the original's sentence of this number."""
    text: str
    copy: int
    """How many equal ones come before it in that place."""


class Components:
    def __init__(self, original: str) -> None:
        self._pieces: list[tuple[str, str]] = _PIECE.findall(original)
        self._numbers: dict[_Addition, int] = {}
        self._added: list[tuple[int, str, str]] = []
        """By number: the place, the white space before it, and the text."""

    def of(self, prompt: Prompt) -> Candidate:
        pieces: list[tuple[str, str]] = _PIECE.findall(prompt.instructions)
        old, new = ([text for _, text in each] for each in (self._pieces, pieces))
        cut, slots = set[int](), [list[int]() for _ in range(_SLOTS)]
        for kind, start, end, first, last in SequenceMatcher(None, old, new, False).get_opcodes():
            if kind != "equal":
                cut.update(range(start, end))
                for number in self._number(end, pieces[first:last]):
                    slots[number % _SLOTS].append(number)
        return {
            "shown": json.dumps(prompt.demonstrations),
            **{f"kept{n}": json.dumps(n not in cut) for n in range(len(old))},
            **{f"added{n}": json.dumps(slot) for n, slot in enumerate(slots)},
        }

    def prompt(self, candidate: Candidate) -> Prompt:
        numbers = sorted(n for slot in range(_SLOTS) for n in json.loads(candidate[f"added{slot}"]))
        kept = [
            (place, *piece)
            for place, piece in enumerate(self._pieces)
            if json.loads(candidate[f"kept{place}"])
        ]
        pieces = sorted([*(self._added[n] for n in numbers), *kept], key=lambda piece: piece[0])
        # A sentence that opened its prompt has no white space before it.
        text = "".join((space or "\n") + text for _, space, text in pieces).removeprefix("\n")
        return Prompt(text, tuple(json.loads(candidate["shown"])))

    def _number(self, place: int, pieces: list[tuple[str, str]]) -> list[int]:
        seen, numbers = Counter[str](), []
        for space, text in pieces:
            addition = _Addition(place, text, seen[text])
            seen[text] += 1
            if addition not in self._numbers:
                self._numbers[addition] = len(self._added)
                self._added.append((place, space, text))
            numbers.append(self._numbers[addition])
        return numbers
