"""Which of a trial's calls are the expected ones. The calls of one turn have no order."""

from collections.abc import Sequence
from typing import Any

from noworse.core.cases import ExpectedCall
from noworse.harness.tasks.interface import MadeCall
from noworse.harness.tasks.tools.validator import includes
from noworse.testgen.assertions.matching import Matching, Pairing


def fulfils(wanted: ExpectedCall, call: MadeCall) -> bool:
    return call.name == wanted.name and has_arguments(wanted, call.args, call.matching, call.path)


def has_arguments(
    wanted: ExpectedCall, arguments: dict[str, Any], matching: Matching | None, path: str
) -> bool:
    """Under `match`. To ignore the calls as a whole does not take back what a label expects."""
    place = matching.locate(path)[1] if matching else None
    if place is None or place.ignored:
        return includes(wanted.args, arguments)
    return place.accepts(wanted.args, arguments)


def found_in_order(expected: Sequence[ExpectedCall], made: Sequence[MadeCall]) -> list[int]:
    """For each expected call, its place in `made`, up to the first that was not made in time."""
    found: list[int] = []
    for turn in dict.fromkeys(call.turn for call in made):
        places = [place for place, call in enumerate(made) if call.turn == turn]
        pairing = Pairing(fulfils, expected[len(found) :], [made[place] for place in places])
        pairing.complete()
        found += (places[pairing.held[wanted]] for wanted in range(len(pairing.held)))
    return found


def attempts(expected: Sequence[ExpectedCall], made: Sequence[MadeCall]) -> dict[int, ExpectedCall]:
    """By place in `made`, the calls that are not extra. A wrong try at an expected one is not."""
    found = dict(zip(found_in_order(expected, made), expected, strict=False))
    for wanted in expected[len(found) :]:
        tries = [p for p, call in enumerate(made) if call.name == wanted.name and p not in found]
        if tries:
            found[max(tries, key=lambda place: fulfils(wanted, made[place]))] = wanted
    return found


def listed_calls(outcome: dict[str, Any]) -> list[ExpectedCall] | None:
    """The whole list of calls that an outcome under `also_accept` may give."""
    calls = outcome.get("calls")
    if not isinstance(calls, list) or not all(isinstance(c, dict) and "name" in c for c in calls):
        return None
    return [ExpectedCall(call["name"], call.get("args") or {}) for call in calls]


def arranged(listed: Sequence[ExpectedCall], made: Sequence[MadeCall]) -> list[int] | None:
    """The places of the calls in the order of a whole list, if the rest only read."""
    found = found_in_order(listed, made)
    harmless = all(call.read_only for place, call in enumerate(made) if place not in found)
    return found if harmless and len(found) == len(listed) else None
