"""Divides a corpus into the cases that the optimizer may see and those that judge its work."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from noworse.core.cases import Case
from noworse.optimizer.duplicates import families

TRAINING_SHARE = 0.4

_Stratum = tuple[bool, str]


class Split(NamedTuple):
    training: list[Case]
    held_out: list[Case]
    family: dict[str, str]
    """For the id of each training case, a key that it shares with its near-duplicates."""


def split(cases: Sequence[Case]) -> Split:
    """A function of inputs, tags and `critical` alone: neither order nor any answer moves a case.

    Within a stratum the lowest hashes train, so a new case moves at most one or two others.
    """
    result = Split([], [], {})
    for stratum in _strata(cases):
        room = TRAINING_SHARE * sum(map(len, stratum))
        for family in sorted(stratum, key=_key):
            if _trains(family, room):
                room -= len(family)
                result.training.extend(family)
                result.family.update(dict.fromkeys((case.id for case in family), _key(family)))
            else:
                result.held_out.extend(family)
    for part in (result.training, result.held_out):
        part.sort(key=lambda case: (case.digest, case.id))
    return result


def _trains(family: list[Case], room: float) -> bool:
    # A critical case must pass wherever it lands, so rounding favours letting it be seen.
    return room > 0 if any(case.critical for case in family) else room >= len(family) / 2


def _key(family: list[Case]) -> str:
    return min(case.digest for case in family)


def _strata(cases: Sequence[Case]) -> list[list[list[Case]]]:
    """Families by their rarest tag, so that a small branch reaches both sides."""
    counts = Counter(tag for case in cases for tag in case.tags)
    tagged: dict[_Stratum, list[list[Case]]] = {}
    for family in families(sorted(cases, key=lambda case: (case.digest, case.id))):
        tags = [(counts[tag], tag) for case in family for tag in case.tags if counts[tag] > 1]
        critical = any(case.critical for case in family)
        tagged.setdefault((critical, min(tags, default=(0, ""))[1]), []).append(family)
    return list(tagged.values())
