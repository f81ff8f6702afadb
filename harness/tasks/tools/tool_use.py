"""How a trial used its tools, judged from its stored turns: a changed label costs no call."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from noworse.core.cases import Case, ExpectedCall, Miss
from noworse.core.digest import digest
from noworse.core.messages import as_text
from noworse.core.trials import ToolCall
from noworse.harness.tasks.conversation import as_data
from noworse.harness.tasks.interface import ARGUMENTS_PATH, CallFault, MadeCall, ToolUse
from noworse.harness.tasks.tools.expected_calls import found_in_order, fulfils
from noworse.harness.tasks.tools.rules import Tool
from noworse.harness.tasks.tools.validator import (
    CheckedCall,
    ToolCallValidator,
    is_error,
    own_error,
    shown,
    written,
)

_MOST_ALIKE = 2
"""Equal calls with equal results. One retry is prudent; a third call is going in circles."""


class ToolUseScorer:
    """`told` is what the model knows in every case: its prompt, and its tools' schemas."""

    def __init__(self, validator: ToolCallValidator, told: str) -> None:
        self._validator = validator
        self._told = told.casefold()

    def tool_use(
        self,
        case: Case,
        turns: Sequence[Sequence[ToolCall]],
        history: Sequence[ToolCall],
        *,
        finished: bool = True,
        paths: Mapping[str, str] = {},
    ) -> ToolUse:
        """`history` holds the calls that came before the trial. A trial that never `finished` has
        failed under its outcome's label, and not for the calls that it did not get to make.
        `paths` says where a tool's arguments are, if the calls are part of a typed result."""
        tools, earlier = self._validator.tools, list(history)
        evidence = Evidence(self._told, case, history)
        checked_calls: list[CheckedCall] = []
        faults: list[CallFault] = []
        made: list[MadeCall] = []
        for turn, calls in enumerate(turns):
            for each in self._validator.rule(calls, earlier, case.forbid):
                invented = (
                    None if each.malformed else evidence.invented(tools[each.call.name], each)
                )
                for miss in (each.malformed, each.unauthorized, invented, *each.objections):
                    if miss:
                        kind = miss is each.malformed, miss is each.unauthorized
                        faults.append(CallFault(len(checked_calls), miss, *kind))
                checked_calls.append(each)
                if not each.malformed:
                    made.append(_made(each, turn, tools[each.call.name], paths))
            earlier += calls
            evidence.add(calls)
        misses = [fault.miss for fault in faults if not fault.malformed]
        repeats = list(_repeated(checked_calls, self._validator))
        misses += (*_uncorrected(checked_calls, self._validator), *(each.miss for each in repeats))
        misses += _unmet(case.calls, checked_calls, made) if finished else ()
        return self._summary(turns, checked_calls, made, misses, faults + repeats)

    def _summary(
        self,
        turns: Sequence[Sequence[ToolCall]],
        checked_calls: list[CheckedCall],
        made: list[MadeCall],
        misses: list[Miss],
        faults: list[CallFault],
    ) -> ToolUse:
        # The first of each name, so that a model that loops does not fill the report.
        firsts: dict[str, Miss] = {}
        for miss in misses:
            firsts.setdefault(miss.requirement, miss)
        return ToolUse(
            misses=tuple(firsts.values()),
            unauthorized=sum(each.unauthorized is not None for each in checked_calls),
            malformed=len(checked_calls) - len(made),
            cost=sum(self._validator.tools[call.name].spec.cost for call in made),
            calls=tuple(made),
            faults=tuple(faults),
            turns=turns,
        )


def _made(checked: CheckedCall, turn: int, tool: Tool, paths: Mapping[str, str]) -> MadeCall:
    name = checked.call.name
    path = paths.get(name, ARGUMENTS_PATH)
    return MadeCall(name, checked.arguments, turn, tool.spec.read_only, path, tool.matching)


def _uncorrected(checked_calls: list[CheckedCall], validator: ToolCallValidator) -> Iterator[Miss]:
    """A malformed call that is made again properly counts as malformed, but fails no case."""
    later: set[str] = set()
    for each in reversed(checked_calls):
        if not each.malformed:
            later.add(each.call.name)
            continue
        # A call of no known tool could have meant any.
        anything_later = later and each.call.name not in validator.tools
        if each.call.name not in later and not anything_later:
            yield each.malformed


def _repeated(
    checked_calls: list[CheckedCall], validator: ToolCallValidator
) -> Iterator[CallFault]:
    if len({each.call.name for each in checked_calls}) == len(checked_calls):
        return
    seen: Counter[str] = Counter()
    for place, (call, arguments, *_) in enumerate(checked_calls):
        seen[key := digest(call.name, arguments, call.result)] += 1
        # What needs an approval has an effect, and must not have it twice.
        tool = validator.tools.get(call.name)
        effective = tool and tool.after and not is_error(as_data(call.result))
        if seen[key] > (1 if effective else _MOST_ALIKE):
            miss = Miss("repeated_call", "no repeat of a call that was answered", shown(call))
            yield CallFault(place, miss)


def _unmet(
    expected: Sequence[ExpectedCall] | None, checked_calls: list[CheckedCall], made: list[MadeCall]
) -> Iterator[Miss]:
    if expected == () and checked_calls:
        yield Miss("unexpected_call", "no call", shown(checked_calls[0].call))
    if expected and (found := len(found_in_order(expected, made))) < len(expected):
        yield _shortfall(expected, found, made)


def _shortfall(expected: Sequence[ExpectedCall], place: int, made: list[MadeCall]) -> Miss:
    """Why the expected call at `place` was not found."""
    wanted = expected[place]
    label = written(wanted.name, wanted.args)
    if sum(fulfils(wanted, each) for each in made) > expected[:place].count(wanted):
        order = ", then ".join(call.name for call in expected)
        return Miss("wrong_order", order, ", then ".join(each.name for each in made))
    spare = [each for each in made if not any(fulfils(call, each) for call in expected)]
    if namesakes := [each for each in spare if each.name == wanted.name]:
        return Miss("wrong_arguments", label, written(wanted.name, namesakes[-1].args))
    names = {call.name for call in expected}
    if others := [each for each in spare if each.name not in names]:
        return Miss("wrong_tool", label, written(others[-1].name, others[-1].args))
    return Miss("missing_call", label)


_JOINED = re.compile(r"(?<!\\)[a-z0-9]")
"""A character that continues a word. The `n` of an escaped line break does not."""
_MEDIA = re.compile(r'"(image_url|input_audio|file|media_type)":')


class Evidence:
    """What one trial has been told so far. `told` is already case-folded."""

    def __init__(self, told: str, case: Case, history: Iterable[ToolCall]) -> None:
        # A label or a recording may spell an id otherwise than the customer did.
        known = [call.args for call in case.calls or ()]
        known += (entry.args for entries in case.tool_results.values() for entry in entries)
        given = as_text(case.input)
        self._texts = [given.casefold(), as_text(known).casefold(), told]
        self._legible = not _MEDIA.search(given)
        """False where an id may stand in a picture, a recording or a file."""
        self.add(history)

    def add(self, calls: Iterable[ToolCall]) -> None:
        # The recorder's own errors repeat what the model sent.
        self._texts += (as_text(c.result).casefold() for c in calls if not own_error(c.result))

    def invented(self, tool: Tool, checked: CheckedCall) -> Miss | None:
        for value in _ids(tool, checked.arguments) if self._legible else ():
            # Most of the evidence is JSON, where a quote or a backslash is escaped.
            spellings = {value.casefold(), as_text([value])[2:-2].casefold()}
            if not any(mentions(text, each) for text in self._texts for each in spellings):
                return Miss("invented_id", f"`{value[:80]}` in the evidence", shown(checked.call))
        return None


def _ids(tool: Tool, value: Any, is_id: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _ids(tool, item, tool.is_id(key))
    elif isinstance(value, list):
        for item in value:
            yield from _ids(tool, item, is_id)
    elif is_id and type(value) in (str, int) and (text := str(value).strip().lstrip("#")):
        yield text


def mentions(text: str, value: str) -> bool:
    """As a whole: `a17` is no evidence for `a1`."""
    start = text.find(value)
    while start >= 0:
        before = start and _JOINED.match(text, start - 1)
        if not before and not _JOINED.match(text, start + len(value)):
            return True
        start = text.find(value, start + 1)
    return False
