"""What the guards watch in an answer, and what counts as harm between two answers to one case."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

TAG_DROP = "accuracy_drop"
REQUIREMENT_DROP = "requirement_drop"
UNUSABLE_RISE = "unusable_rise"
UNREVIEWED = "unreviewed"
"""The share of cases that differ in what no requirement covers. A label could make each a drop."""

EMPTY = "empty"
REFUSAL = "refusal"
LOOPING = "looping"
_SPOILED = frozenset({EMPTY, REFUSAL, LOOPING})


class Guard(NamedTuple):
    name: str
    tag: str | None = None
    requirement: str | None = None
    """Under `unusable_rise`, a field of free text."""


UNUSABLE = Guard(UNUSABLE_RISE)


class Text(NamedTuple):
    """One text field of an answer, without its words."""

    field: str
    kind: str
    """`EMPTY`, `REFUSAL`, `LOOPING`, or the script in which it is written."""
    prose: bool = False


class Profile(NamedTuple):
    """All that the guards know of one answer. Most answers share one of a few profiles."""

    unusable: bool = False
    required: tuple[str, ...] = ()
    """The requirements of its case."""
    unmet: tuple[str, ...] = ()
    """Those that it did not meet, and faults that any answer can commit, such as an invented id."""
    texts: tuple[Text, ...] = ()


Harms = dict[Guard, dict[int, int]]
"""For each guard, by a pair's place: 1 where the candidate is worse, and -1 where it is better."""


def harms(pairs: Sequence[tuple[Profile, Profile]], counts: Sequence[int]) -> Harms:
    """Of the incumbent's and the candidate's answers, each pair seen so many times."""
    found: Harms = defaultdict(dict)
    for place, (old, new) in enumerate(pairs):
        if old.unusable != new.unusable:
            found[UNUSABLE][place] = new.unusable - old.unusable
        for name in sorted(set(old.unmet) ^ set(new.unmet)):
            found[Guard(REQUIREMENT_DROP, None, name)][place] = 1 if name in new.unmet else -1
    for field, spoiled in _spoiled_texts(pairs, counts).items():
        if 1 in spoiled.values():
            found[Guard(UNUSABLE_RISE, None, field)] = found.get(UNUSABLE, {}) | spoiled
    return dict(found)


def _spoiled_texts(
    pairs: Sequence[tuple[Profile, Profile]], counts: Sequence[int]
) -> dict[str, dict[int, int]]:
    turns = [list(text_changes(old, new)) for old, new in pairs]
    seen: Counter[tuple[str, str, str]] = Counter()
    for own, count in zip(turns, counts, strict=True):
        seen.update(dict.fromkeys(own, count))
    found: dict[str, dict[int, int]] = defaultdict(dict)
    for place, own in enumerate(turns):
        for field, old, new in own:
            if {old, new} & _SPOILED:
                found[field][place] = (new in _SPOILED) - (old in _SPOILED)
            else:
                # No script is wrong in itself. Equal models change as often one way as the
                # other, so the changes back are set against those in the commoner direction.
                commoner = (seen[field, old, new], new) > (seen[field, new, old], old)
                found[field][place] = 1 if commoner else -1
    return found


def text_changes(old: Profile, new: Profile) -> Iterator[tuple[str, str, str]]:
    """Each field of free text whose kind differs, with the two kinds."""
    before = {text.field: text for text in old.texts}
    for text in new.texts:
        was = before.get(text.field)
        if was is None or was.kind == text.kind or not (was.prose or text.prose):
            continue
        # The right answer may have nothing to explain, where the wrong one gave a reason.
        emptier, fuller = (new, old) if text.kind == EMPTY else (old, new)
        if EMPTY not in (was.kind, text.kind) or emptier.unmet or not fuller.unmet:
            yield text.field, was.kind, text.kind
