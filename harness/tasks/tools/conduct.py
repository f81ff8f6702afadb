"""How a trial used its tools, judged from its stored turns: a changed label costs no call."""

from collections import Counter
from collections.abc import Iterator, Sequence

from noworse.core.cases import Case, ExpectedCall, Miss
from noworse.core.digest import digest
from noworse.core.trials import ToolCall
from noworse.harness.tasks.base import Conduct
from noworse.harness.tasks.chat.history import as_data
from noworse.harness.tasks.tools.evidence import Evidence
from noworse.harness.tasks.tools.referee import (
    Referee,
    Ruling,
    includes,
    is_error,
    shown,
    written,
)

_MOST_ALIKE = 2
"""Equal calls with equal results. One retry is prudent; a third call is going in circles."""


class ConductJudge:
    """`told` is what the model knows in every case: its prompt, and its tools' schemas."""

    def __init__(self, referee: Referee, told: str) -> None:
        self._referee = referee
        self._told = told.casefold()

    def conduct(
        self,
        case: Case,
        turns: Sequence[Sequence[ToolCall]],
        history: Sequence[ToolCall],
        *,
        finished: bool = True,
    ) -> Conduct:
        """`history` holds the calls that came before the trial. A trial that never `finished` has
        failed under its outcome's label, and not for the calls that it did not get to make."""
        tools, earlier = self._referee.tools, list(history)
        evidence = Evidence(self._told, case, history)
        rulings: list[Ruling] = []
        misses: list[Miss] = []
        for calls in turns:
            for each in self._referee.rule(calls, earlier, case.forbid):
                invented = (
                    None if each.malformed else evidence.invented(tools[each.call.name], each)
                )
                misses += filter(None, (each.unauthorized, invented, *each.objections))
                rulings.append(each)
            earlier += calls
            evidence.add(calls)
        misses += (*_uncorrected(rulings, self._referee), *_repeated(rulings, self._referee))
        misses += _unmet(case.calls, rulings) if finished else ()
        return self._summary(rulings, misses)

    def _summary(self, rulings: list[Ruling], misses: list[Miss]) -> Conduct:
        sound = [each for each in rulings if not each.malformed]
        # The first of each name, so that a model that loops does not fill the report.
        firsts: dict[str, Miss] = {}
        for miss in misses:
            firsts.setdefault(miss.requirement, miss)
        return Conduct(
            misses=tuple(firsts.values()),
            unauthorized=sum(each.unauthorized is not None for each in rulings),
            malformed=len(rulings) - len(sound),
            cost=sum(self._referee.tools[each.call.name].spec.cost for each in sound),
            decision=[{"name": each.call.name, "args": each.arguments} for each in sound],
        )


def _uncorrected(rulings: list[Ruling], referee: Referee) -> Iterator[Miss]:
    """A malformed call that is made again properly counts as malformed, but fails no case."""
    later: set[str] = set()
    for each in reversed(rulings):
        if not each.malformed:
            later.add(each.call.name)
            continue
        # A call of no known tool could have meant any.
        anything_later = later and each.call.name not in referee.tools
        if each.call.name not in later and not anything_later:
            yield each.malformed


def _repeated(rulings: list[Ruling], referee: Referee) -> Iterator[Miss]:
    if len({each.call.name for each in rulings}) == len(rulings):
        return
    seen: Counter[str] = Counter()
    for call, arguments, *_ in rulings:
        seen[key := digest(call.name, arguments, call.result)] += 1
        # What needs an approval has an effect, and must not have it twice.
        tool = referee.tools.get(call.name)
        effective = tool and tool.after and not is_error(as_data(call.result))
        if seen[key] > (1 if effective else _MOST_ALIKE):
            yield Miss("repeated_call", "no repeat of a call that was answered", shown(call))


def _unmet(expected: Sequence[ExpectedCall] | None, rulings: list[Ruling]) -> Iterator[Miss]:
    if expected == () and rulings:
        yield Miss("unexpected_call", "no call", shown(rulings[0].call))
    sound = [each for each in rulings if not each.malformed]
    remaining = iter(sound)
    for place, wanted in enumerate(expected or ()):
        if not any(_fulfils(each, wanted) for each in remaining):
            yield _shortfall(expected or (), place, sound)
            return


def _fulfils(ruling: Ruling, wanted: ExpectedCall) -> bool:
    return ruling.call.name == wanted.name and includes(wanted.args, ruling.arguments)


def _shortfall(expected: Sequence[ExpectedCall], place: int, made: list[Ruling]) -> Miss:
    """Why the expected call at `place` was not found."""
    wanted = expected[place]
    label = written(wanted.name, wanted.args)
    if sum(_fulfils(each, wanted) for each in made) > expected[:place].count(wanted):
        order = ", then ".join(call.name for call in expected)
        return Miss("wrong_order", order, ", then ".join(each.call.name for each in made))
    spare = [each for each in made if not any(_fulfils(each, call) for call in expected)]
    if namesakes := [each for each in spare if each.call.name == wanted.name]:
        return Miss("wrong_arguments", label, shown(namesakes[-1].call))
    names = {call.name for call in expected}
    if others := [each for each in spare if each.call.name not in names]:
        return Miss("wrong_tool", label, shown(others[-1].call))
    return Miss("missing_call", label)
