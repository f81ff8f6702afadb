"""How a trial used its tools, judged from its stored turns: a changed label costs no call."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from noworse.core.cases import Case, ExpectedCall, Miss
from noworse.core.digest import digest
from noworse.core.trials import ToolCall
from noworse.harness.tasks.base import Conduct
from noworse.harness.tasks.chat_history import as_data, as_text
from noworse.harness.tasks.tool_referee import (
    UNRECORDED,
    Referee,
    Ruling,
    includes,
    is_error,
    own_error,
    shown,
)
from noworse.harness.tasks.tool_rules import Tool

_MOST_ALIKE = 2
"""Equal calls with equal results. One retry is prudent; a third call is going in circles."""
_JOINED = re.compile(r"(?<!\\)[a-z0-9]")
"""A character that continues a word. The `n` of an escaped line break does not."""


def conduct_of(
    referee: Referee,
    case: Case,
    turns: Sequence[Sequence[ToolCall]],
    history: Sequence[ToolCall],
    prompt: str,
) -> Conduct:
    """`history` holds the calls that came before the trial, and `prompt` what else it was told."""
    rulings: list[Ruling] = []
    misses: list[Miss] = []
    earlier = list(history)
    for calls in turns:
        ruled = referee.rule(calls, earlier, case.forbid)
        misses += _invented(ruled, referee, (case.input, prompt), earlier, case)
        rulings += ruled
        earlier += calls
    misses += (miss for each in rulings for miss in (each.unauthorized, *each.objections) if miss)
    misses += (*_uncorrected(rulings), *_repeated(rulings, referee), *_unmet(case, rulings))
    sound = [each for each in rulings if not each.malformed]
    return Conduct(
        # One of each name, so that a model that loops does not fill the report.
        misses=tuple({miss.requirement: miss for miss in reversed(misses)}.values())[::-1],
        unauthorized=sum(each.unauthorized is not None for each in rulings),
        malformed=len(rulings) - len(sound),
        unrecorded=sum(own_error(each.call.result) == UNRECORDED for each in sound),
        cost=sum(referee.tools[each.call.name].spec.cost for each in sound),
        decision=[{"name": each.call.name, "args": each.arguments} for each in sound],
    )


def _uncorrected(rulings: list[Ruling]) -> Iterator[Miss]:
    """A malformed call that is made again properly counts as malformed, but fails no case."""
    later: set[str] = set()
    for each in reversed(rulings):
        if not each.malformed:
            later.add(each.call.name)
        elif not (
            later if each.malformed.requirement == "unknown_tool" else {each.call.name} & later
        ):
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


def _invented(
    rulings: list[Ruling], referee: Referee, told: Any, earlier: list[ToolCall], case: Case
) -> Iterator[Miss]:
    used = [
        (each.call, value)
        for each in rulings
        if not each.malformed
        for value in _ids(referee.tools[each.call.name], each.arguments)
    ]
    if not used:
        return
    results = [as_data(call.result) for call in earlier if not own_error(call.result)]
    # A label may spell an id otherwise than the customer did.
    labels = [call.args for call in case.calls or ()]
    evidence = "\n".join(_texts((labels, results, told))).casefold()
    for call, value in used:
        if not _mentions(evidence, value.casefold()):
            yield Miss("invented_id", f"`{value[:80]}` to be in the evidence", shown(call))


def _ids(tool: Tool, value: Any, is_id: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _ids(tool, item, tool.is_id(key))
    elif isinstance(value, list):
        for item in value:
            yield from _ids(tool, item, is_id)
    elif is_id and type(value) in (str, int) and (text := str(value).strip().lstrip("#")):
        yield text


def _texts(value: Any) -> Iterator[str]:
    pending = [value]
    for item in pending:
        if isinstance(item, dict):
            pending += (*item, *item.values())
        elif isinstance(item, list | tuple):
            pending += item
        else:
            yield as_text(item)


def _mentions(text: str, value: str) -> bool:
    """As a whole: `a17` is no evidence for `a1`."""
    start = text.find(value)
    while start >= 0:
        before = start and _JOINED.match(text, start - 1)
        if not before and not _JOINED.match(text, start + len(value)):
            return True
        start = text.find(value, start + 1)
    return False


def _unmet(case: Case, rulings: list[Ruling]) -> Iterator[Miss]:
    if case.calls == () and rulings:
        yield Miss("unexpected_call", "no call", shown(rulings[0].call))
    sound = [each for each in rulings if not each.malformed]
    remaining = iter(sound)
    for place, wanted in enumerate(case.calls or ()):
        if not any(_fulfils(each, wanted) for each in remaining):
            yield _shortfall(case.calls or (), place, sound)
            return


def _fulfils(ruling: Ruling, wanted: ExpectedCall) -> bool:
    return ruling.call.name == wanted.name and includes(wanted.args, ruling.arguments)


def _shortfall(expected: Sequence[ExpectedCall], place: int, made: list[Ruling]) -> Miss:
    """Why the expected call at `place` was not found."""
    wanted = expected[place]
    label = f"{wanted.name}({as_text(wanted.args)})"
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
