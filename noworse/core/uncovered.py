"""The parts of an answer that no requirement covers, in the form in which models are compared."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from noworse.core.overlap import pairs_needed


class Subject(NamedTuple):
    """A field, as `match` names it; a tool's argument; or, with no field, a tool's extra calls."""

    field: str
    tool: str = ""


class Slack(NamedTuple):
    """What is overlooked in a part that the incumbent itself never gives twice alike."""

    any_words: bool = False
    relative: float = 0.0


NO_SLACK = Slack()


class Part(Struct, frozen=True, gc=False):
    """All the values of one subject in one answer. The hashes hold within one process."""

    shape: int
    """The hash of all but the words and the numbers."""
    words: int | None = None
    """The hash of the texts, with sentences left out. None if there is no text."""
    numbers: tuple[float, ...] = ()
    tolerances: tuple[float, ...] = ()
    states_something: bool = True
    """False for sentences, for empty values, and for the length of a list."""
    lists: tuple["Items", ...] = ()


class Items(Struct, frozen=True, gc=False):
    """A list that is compared by its overlap."""

    items: tuple[dict[Subject, Part] | None, ...]
    overlap: float | None
    """None where a label has judged the overlap. The items then stand in the label's order, with
    None for one that is missing, and only those that both answers have are compared."""


ABSENT_PART = Part(0, states_something=False)


def alike(one: Part, other: Part, slack: Slack = NO_SLACK) -> bool:
    if one.shape != other.shape or (one.words != other.words and not slack.any_words):
        return False
    if not all(_overlap(a, b, slack) for a, b in zip(one.lists, other.lists, strict=True)):
        return False
    return all(
        abs(a - b) <= max(tolerance, slack.relative * max(abs(a), abs(b)))
        for a, b, tolerance in zip(one.numbers, other.numbers, one.tolerances, strict=True)
    )


def _overlap(one: Items, other: Items, slack: Slack) -> bool:
    def same(a: dict[Subject, Part] | None, b: dict[Subject, Part] | None) -> bool:
        if a is None or b is None:
            return True
        return all(alike(a.get(s, ABSENT_PART), b.get(s, ABSENT_PART), slack) for s in a | b)

    if one.overlap is None or other.overlap is None:
        return all(map(same, one.items, other.items))
    # Each takes the first that fits. Under a tolerance that may find too few, never too many.
    free = list(other.items)
    for item in one.items:
        place = next((n for n, each in enumerate(free) if same(item, each)), None)
        if place is not None:
            del free[place]
    paired = len(other.items) - len(free)
    return paired >= pairs_needed(one.overlap, len(one.items), len(other.items))


class Uncovered(Struct, frozen=True, gc=False):
    parts: dict[Subject, Part] = {}
    free_text: tuple[str, ...] = ()
    """The fields that hold sentences which nothing judges."""
    failed: tuple[str, ...] = ()
    """The fields that have already failed the case as a whole."""
    only: frozenset[Subject] | None = None
    """Where several outcomes are right: the subjects that this answer's outcome leaves open."""
    lists_calls: bool = False
    """Whether that outcome lists all the calls."""
    comparable: bool = False
    """Whether it holds more than wording, so that two models can be said to agree on it."""

    def part(self, subject: Subject) -> Part:
        return self.parts.get(subject, ABSENT_PART)

    def leaves_open(self, subject: Subject) -> bool:
        related = (_holds(f, subject.field) or _holds(subject.field, f) for f in self.failed)
        if (subject.field or not subject.tool) and any(related):
            return False
        return (
            self.only is None or subject in self.only or bool(subject.tool and not self.lists_calls)
        )


def _holds(outer: str, field: str) -> bool:
    return not outer or f"{field}.".startswith(f"{outer}.")


def unlike(old: Uncovered, new: Uncovered) -> Iterator[Subject]:
    """The subjects in which a candidate's answer differs from the incumbent's."""
    for subject in old.parts | new.parts:
        if not alike(old.part(subject), new.part(subject)) and new.leaves_open(subject):
            yield subject


class Difference(Struct, frozen=True):
    """A subject in which the models differ beyond the incumbent's own variation."""

    subject: Subject
    cases: tuple[str, ...]


def merged(differences: Iterable[Difference]) -> tuple[Difference, ...]:
    """One for each subject."""
    cases: dict[Subject, tuple[str, ...]] = {}
    for each in differences:
        cases[each.subject] = cases.get(each.subject, ()) + each.cases
    return tuple(Difference(subject, own) for subject, own in cases.items())
