"""Which of a trial's calls are the expected ones. The calls of one turn have no order."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from noworse.core.cases import ExpectedCall
from noworse.harness.tasks.tools.validator import includes
from noworse.testgen.assertions.matching import Pairing


class MadeCall(NamedTuple):
    """A well-formed call."""

    name: str
    args: dict[str, Any]
    turn: int
    read_only: bool = False
    path: str = "calls.args"
    """Where its arguments are in the result, as `match` names them."""


def fulfils(wanted: ExpectedCall, call: MadeCall) -> bool:
    return call.name == wanted.name and includes(wanted.args, call.args)


def found_in_order(expected: Sequence[ExpectedCall], made: Sequence[MadeCall]) -> list[int]:
    """For each expected call, its place in `made`, up to the first that was not made in time."""
    found: list[int] = []
    for turn in dict.fromkeys(call.turn for call in made):
        places = [place for place, call in enumerate(made) if call.turn == turn]
        pairing = Pairing(fulfils, expected[len(found) :], [made[place] for place in places])
        pairing.complete()
        found += (places[pairing.held[wanted]] for wanted in range(len(pairing.held)))
    return found
