"""How an expected value is compared with an answer. BAML's language can say each of these too."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from noworse.core.cases import WHOLE, Match, Miss
from noworse.core.overlap import Overlap, pairs_needed
from noworse.core.shapes import ClassDef, Constant, Form, MapOf, Signature
from noworse.testgen.assertions.match_settings import route_of
from noworse.testgen.assertions.requirements import requirement_name
from noworse.testgen.assertions.same_text import loosened, spellings, trimmed
from noworse.testgen.assertions.variants import field_names, is_index, members

EPSILON = 1e-9


class _Absent:
    """What a path leads to when the answer has nothing there."""


ABSENT = _Absent()


class Style(Struct, frozen=True):
    loose: bool = False
    tolerance: float = EPSILON
    unordered: bool = False
    overlap: float = 1.0

    def under(self, match: Match) -> "Style":
        if isinstance(match, int | float):
            # The margin keeps 1.01 within 0.01 of 1, which floating point alone would not.
            return replace(self, tolerance=match + EPSILON)
        if isinstance(match, Overlap):
            return replace(self, unordered=True, overlap=match.overlap)
        if match == "unordered":
            return replace(self, unordered=True, overlap=1.0)
        return Style() if match == "exact" else replace(self, loose=self.loose or match == "loose")

    def lengths(self, expected: int) -> range:
        """Those of the answers that can match a list of this length."""
        longest = int(expected / self.overlap) + 1
        longest -= pairs_needed(self.overlap, expected, longest) > expected
        return range(pairs_needed(self.overlap, expected, 0), longest + 1)


def keys_of(path: str) -> tuple[str, ...]:
    return () if path == WHOLE else tuple(path.split("."))


class Partial(dict[str, Any]):
    """A step along a dotted path: one member of an object, map or list, whatever the others."""


def as_tree(path: str, expected: Any) -> Any:
    for key in reversed(keys_of(path)):
        expected = Partial({key: expected})
    return expected


def lookup(value: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        if isinstance(value, dict):
            value = value[key] if key in value else _respelt(value, key)
        elif isinstance(value, list) and is_index(key) and int(key) < len(value):
            value = value[int(key)]
        else:
            return ABSENT
    return value


def _respelt(members: dict[str, Any], key: str) -> Any:
    """The member whose key is the same text in another Unicode form."""
    return next((members[each] for each in spellings(key) if each in members), ABSENT)


class Place:
    """A part of the result: what it can be, and how it is compared."""

    def __init__(self, matching: "Matching", forms: list[Form], route: tuple[str, ...]) -> None:
        self._matching = matching
        self._route = route
        self._children: dict[str, Place] = {}
        self.forms = forms
        self.style = matching.style_along(route)
        self.ignored = matching.ignores(route)
        self.is_map = any(isinstance(form, MapOf) for form in forms) and not field_names(forms)

    def child(self, key: str) -> "Place":
        if (place := self._children.get(key)) is None:
            forms = members(self._matching.signature, self.forms, key)
            route = self._route if is_index(key) else (*self._route, key)
            place = self._children[key] = Place(self._matching, forms, route)
        return place

    def accepts(self, expected: Any, actual: Any) -> bool:
        if self.ignored:
            return True
        if isinstance(expected, str):
            if not isinstance(actual, str):
                return False
            plain = loosened if self.style.loose else trimmed
            return expected == actual or plain(expected) == plain(actual)
        if expected is None:
            # A JSON Schema marks a field as optional by letting it be left out.
            return actual is None or (actual is ABSENT and self._matching.omits_nulls)
        if isinstance(expected, bool):
            return actual is expected
        if isinstance(expected, int | float):
            return type(actual) in (int, float) and self._near(expected, actual)
        if isinstance(expected, dict):
            return isinstance(actual, dict) and self._accepts_object(expected, actual)
        return isinstance(actual, list) and self._accepts_list(expected, actual)

    def tells_apart(self, expected: Any) -> bool:
        """False where the type leaves no other answer: one literal, or no field of a class."""
        form = self.forms[0] if len(self.forms) == 1 else None
        if isinstance(form, ClassDef) and isinstance(expected, dict):
            return any(self.child(key).tells_apart(item) for key, item in expected.items())
        return not (self.ignored or isinstance(form, Constant))

    def _near(self, expected: float, actual: float) -> bool:
        try:
            return abs(actual - expected) <= self.style.tolerance
        except OverflowError:
            return False

    def _accepts_object(self, expected: dict[str, Any], actual: dict[str, Any]) -> bool:
        if self.is_map and len(expected) != len(actual):
            return False
        return all(
            self.child(key).accepts(wanted, actual[key] if key in actual else _respelt(actual, key))
            for key, wanted in expected.items()
        )

    def _accepts_list(self, expected: list[Any], actual: list[Any]) -> bool:
        item = self.child("0")
        if self.style.overlap < 1:
            needed = pairs_needed(self.style.overlap, len(expected), len(actual))
            return needed <= min(len(expected), len(actual)) and (
                len(Pairing(item.accepts, expected, actual).largest()) >= needed
            )
        if len(expected) != len(actual):
            return False
        if all(map(item.accepts, expected, actual)):
            return True
        return self.style.unordered and Pairing(item.accepts, expected, actual).complete()


class Pairing:
    """Pairs expected with actual items one to one. The first fit may be one that another needs."""

    def __init__(
        self, fits: Callable[[Any, Any], bool], expected: Sequence[Any], actual: Sequence[Any]
    ) -> None:
        self.fits, self.expected, self.actual = fits, expected, actual
        self.holder: dict[int, int] = {}
        self.held: dict[int, int] = {}
        self.free = dict.fromkeys(range(len(actual)))

    def complete(self) -> bool:
        return all(map(self._place, range(len(self.expected))))

    def largest(self) -> dict[int, int]:
        """As many pairs as there can be: the place of the actual item, by that of the expected."""
        for wanted in range(len(self.expected)):
            self._place(wanted)
        return self.held

    def _fits(self, wanted: int, slot: int) -> bool:
        return self.fits(self.expected[wanted], self.actual[slot])

    def _place(self, first: int) -> bool:
        """Finds a free slot for `first`, or for an item whose slot it could take, and so on."""
        claimant: dict[int, int] = {}
        queue = [first]
        for wanted in queue:
            slot = next((slot for slot in self.free if self._fits(wanted, slot)), None)
            if slot is not None:
                del self.free[slot]
                self._shift({**claimant, slot: wanted}, slot)
                return True
            for slot, holder in self.holder.items():
                if slot not in claimant and self._fits(wanted, slot):
                    claimant[slot] = wanted
                    queue.append(holder)
        return False

    def _shift(self, claimant: dict[int, int], slot: int | None) -> None:
        while slot is not None:
            wanted = self.holder[slot] = claimant[slot]
            self.held[wanted], slot = slot, self.held.get(wanted)


class Matching:
    """A migration's `match`, laid over the result type. A useless key is an `InputError`."""

    def __init__(self, signature: Signature, match: Mapping[str, Match]) -> None:
        self.signature = signature
        self.omits_nulls = signature.tools or signature.takes_messages
        self._matches = sorted(
            ((route_of(signature, key, how), how) for key, how in match.items()),
            key=lambda pair: len(pair[0]),
        )
        self.root = Place(self, signature.options(signature.result), ())
        self._places: dict[str, tuple[tuple[str, ...], Place]] = {}

    def locate(self, path: str) -> tuple[tuple[str, ...], Place]:
        if (found := self._places.get(path)) is None:
            keys, place = keys_of(path), self.root
            for key in keys:
                place = place.child(key)
            found = self._places[path] = (keys, place)
        return found

    def style_along(self, route: tuple[str, ...]) -> Style:
        style = Style()
        for prefix, match in self._matches:
            if route[: len(prefix)] == prefix:
                style = style.under(match)
        return style

    def ignores(self, route: tuple[str, ...]) -> bool:
        """Whether nothing in or below this field counts. A setting further down undoes `ignore`."""
        above = [match for prefix, match in self._matches if route[: len(prefix)] == prefix]
        below = [match for path, match in self._matches if path[: len(route)] == route]
        return {*above[-1:], *below} == {"ignore"} and bool(above)

    def counted(self, outcome: dict[str, Any]) -> dict[str, Any]:
        """The outcome without the fields that are ignored."""
        return {path: value for path, value in outcome.items() if not self.locate(path)[1].ignored}

    def tells_apart(self, outcome: dict[str, Any]) -> bool:
        """Whether some value of the type could miss this outcome."""
        return any(
            self.root.tells_apart(as_tree(path, expected))
            for path, expected in self.counted(outcome).items()
        )

    def differences(self, outcome: dict[str, Any], value: Any) -> list[Miss]:
        misses = []
        for path, expected in outcome.items():
            keys, place = self.locate(path)
            if not place.accepts(expected, actual := lookup(value, keys)):
                shown = None if actual is ABSENT else actual
                misses.append(Miss(requirement_name(path), expected, shown))
        return misses
