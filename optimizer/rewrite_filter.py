"""Throws out, before any call, a rewrite that is no usable prompt."""

import re
from collections import Counter
from collections.abc import Sequence

from noworse.core.cases import Case
from noworse.optimizer.duplicates import words

MAX_GROWTH_CHARS = 20_000
"""A rewrite that adds more than this has run away."""

_RUN = 8
"""So many words in a row from a case are a paste, not a coincidence."""

_SHORTEST_PASTE = 4

_TABLE = 3
"""Values lifted from so many cases are a table of answers, not an illustration."""

_REFUSAL = re.compile(
    r"\W*(?:(?:i['’]?m|i am) (?:sorry|unable|not able|afraid)|sorry\b|i apologi[sz]e|as an ai\b"
    r"|unfortunately\b|i (?:can['’]?t|cannot|can not|won['’]?t|will not|must decline))",
    re.IGNORECASE,
)
_CHATTER = re.compile(
    r"\A\W*(?:(?:sure|certainly|of course|okay|absolutely)[,.!]|i(?:['’]m| am) (?:ready|happy)\b"
    r"|(?:here['’]?s|here (?:is|are)|below is|i(?: have|['’]ve))\b[^\n]{0,60}"
    r"\b(?:new|better|improved|revised|updated|rewritten|shorter|shortened)\b)"
    r"|\b(?:new|current)_instruction\b|\b(?:let me know if|i hope this helps)\b[^\n]*\Z",
    re.IGNORECASE,
)


class RewriteFilter:
    def __init__(self, original: str, cases: Sequence[Case]) -> None:
        self._original = original
        self._inputs = {case.id: words(case.input) for case in cases}
        counts = Counter(word for own in self._inputs.values() for word in set(own))
        self._giveaways = {
            word: case.id
            for case in cases
            for word in set(words(case.expect)).intersection(self._inputs[case.id])
            if counts[word] == 1 and len(word) > 3
        }

    def fault(self, rewrite: str) -> str | None:
        if not rewrite.strip():
            return "it is empty"
        if len(rewrite) > len(self._original) + MAX_GROWTH_CHARS:
            return f"it grew to {len(rewrite):,} characters"
        if _REFUSAL.match(rewrite) and not _REFUSAL.match(self._original):
            return "it is a refusal"
        if _CHATTER.search(rewrite) and not _CHATTER.search(self._original):
            return "it talks about the prompt instead of being one"
        if case := self._pasted(rewrite):
            return f"it pastes case {case} into the instructions"
        added = set(words(rewrite)).difference(words(self._original))
        lifted = {self._giveaways[word] for word in added if word in self._giveaways}
        if len(lifted) >= _TABLE:
            return f"it lists the answers to {len(lifted)} cases"
        return None

    def _pasted(self, rewrite: str) -> str | None:
        before, after = words(self._original), words(rewrite)
        added = {
            size: _runs(after, size) - _runs(before, size)
            for size in range(_SHORTEST_PASTE, _RUN + 1)
        }
        for case, own in self._inputs.items():
            size = min(len(own), _RUN)
            if size in added and not added[size].isdisjoint(_runs(own, size)):
                return case
        return None


def _runs(text: list[str], size: int) -> set[tuple[str, ...]]:
    return set(zip(*(text[start:] for start in range(size)), strict=False))
