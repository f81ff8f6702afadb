"""What stays the same in the system prompts of one call site, and what varies around it."""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher

_TOKEN = re.compile(r"\w+(?:[-.:/@]\w+)*|\s+|.", re.DOTALL)
_SHORTEST_PART = 12
"""Less than this between two values is likelier chance than the prompt's own text."""
_SHORTEST_FRAME = 20
_ALIKE, _NEARLY_EQUAL = 0.5, 0.85
_FEW_TEXTS, _REPEATS = 10, 3
_COMPARED_TOKENS = 4000


class ConstantText:
    """`parts` stand, in this order, in every text that was added."""

    def __init__(self, text: str, count: int = 1) -> None:
        self.parts = [text]
        self.texts = Counter({text: count})
        """The first few distinct ones."""

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def stands_in(self, text: str) -> bool:
        at = 0
        for part in self.parts:
            if (at := text.find(part, at)) < 0:
                return False
            at += len(part)
        return True

    def count(self, text: str, times: int = 1) -> None:
        if text in self.texts or len(self.texts) <= _FEW_TEXTS:
            self.texts[text] += times

    def absorb(self, text: str) -> bool:
        """Keeps only what `text` shares, if that is enough to come from the same code."""
        shared = _shared(self.parts, text)
        is_alike = sum(map(len, shared)) >= _ALIKE * min(len(self), len(text))
        # Long passages leave only a small share in common, but it opens or ends the prompt.
        if not (shared and (is_alike or _frames(shared, self.parts, text))):
            return False
        self.parts = shared
        self.count(text)
        return True

    def separated(self) -> list["ConstantText"]:
        """A few texts that each repeat are prompts of their own, unless only a value differs."""
        if len(self.texts) > _FEW_TEXTS or self.texts.total() < _REPEATS * len(self.texts):
            return [self]
        found: list[ConstantText] = []
        for text, times in self.texts.items():
            for each in found:
                shared = _shared(each.parts, text)
                if sum(map(len, shared)) >= _NEARLY_EQUAL * max(len(each), len(text)):
                    each.parts = shared
                    each.count(text, times)
                    break
            else:
                found.append(ConstantText(text, times))
        return found


def _frames(shared: list[str], parts: list[str], text: str) -> bool:
    first, last = shared[0], shared[-1]
    opens = len(first) >= _SHORTEST_FRAME and text.startswith(first) and parts[0].startswith(first)
    ends = len(last) >= _SHORTEST_FRAME and text.endswith(last) and parts[-1].endswith(last)
    return opens or ends


def _shared(parts: list[str], text: str) -> list[str]:
    old = [token for part in parts for token in (*_TOKEN.findall(part), "")][:-1]
    runs = ("".join(run) for run in _common_runs(old, _TOKEN.findall(text)))
    return [run for run in runs if run.strip()]


def _common_runs(old: list[str], new: list[str]) -> Iterator[list[str]]:
    head = _equal_start(old, new)
    tail = _equal_start(old[head:][::-1], new[head:][::-1])
    yield old[:head]
    # The comparison is quadratic. What it misses only counts as varying.
    left, right = (each[head : len(each) - tail][:_COMPARED_TOKENS] for each in (old, new))
    for start, _, size in SequenceMatcher(None, left, right).get_matching_blocks():
        if len("".join(run := left[start : start + size]).strip()) >= _SHORTEST_PART:
            yield run
    yield old[len(old) - tail :]


def _equal_start(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(old), len(new)))
