"""Finds cases whose inputs are nearly the same, in time linear in the size of the corpus."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from heapq import nsmallest
from zlib import crc32

from noworse.core.cases import Case

ALIKE = 0.7
"""The share of their words that two near-duplicates have in common."""

_PROBES = 4
"""A pair that is `ALIKE` has the same lowest hash with that chance; four seldom all miss."""

_NEIGHBOURS = 8
"""A case is compared with this many of those that share a probe, which bounds the work."""

# Chinese and Japanese are written without spaces, so each of their characters is a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")


def words(value: object) -> list[str]:
    """The words in all the values of some plain data, in order and without letter case."""
    return [word for text in _leaves(value) for word in _WORD.findall(text.casefold())]


def families(cases: Sequence[Case]) -> list[list[Case]]:
    """The cases, with each set of near-duplicates in one list."""
    telling = _telling_words(cases)
    heads = list(range(len(cases)))
    seen: dict[int, list[int]] = {}
    for index, own in enumerate(telling):
        probes = [seen.setdefault(probe, []) for probe in nsmallest(_PROBES, own)]
        for other in {other for earlier in probes for other in earlier[-_NEIGHBOURS:]}:
            shared = len(own & telling[other])
            if shared >= ALIKE * (len(own) + len(telling[other]) - shared):
                heads[_head(heads, other)] = _head(heads, index)
        for earlier in probes:
            earlier.append(index)
    found: dict[int, list[Case]] = {}
    for index, case in enumerate(cases):
        found.setdefault(_head(heads, index), []).append(case)
    return list(found.values())


def _telling_words(cases: Sequence[Case]) -> list[set[int]]:
    """Each case's hashed words, less the boilerplate that would make a whole corpus one family."""
    hashed = [{crc32(word.encode()) for word in words(case.input)} for case in cases]
    counts = Counter(word for own in hashed for word in own)
    common = {word for word, count in counts.items() if count > max(4, len(cases) // 4)}
    return [
        own - common or own or {crc32(case.digest.encode())}
        for own, case in zip(hashed, cases, strict=True)
    ]


def _head(heads: list[int], index: int) -> int:
    while heads[index] != index:
        heads[index] = heads[heads[index]]
        index = heads[index]
    return index


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key != "role"]
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    elif value is not None:
        yield str(value)
