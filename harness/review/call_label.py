"""A ruling on an app's tool calls, which are no part of what the app returns."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from noworse.core.cases import Case, ExpectedCall
from noworse.harness.review.disagreements import ModelAnswer
from noworse.harness.review.labeller import Labeller, NoLabel, with_nulls
from noworse.harness.tasks.tools.expected_calls import found_in_order
from noworse.testgen.assertions.free_text import is_sentence


def with_calls(
    labeller: Labeller,
    case: Case,
    right: Sequence[ModelAnswer],
    wrong: Sequence[ModelAnswer],
    read_only: Sequence[str],
) -> Case:
    """The case, expecting the calls that the right replies share."""
    if not right:
        return case
    expected = {call.name for call in case.calls or ()}
    first, *others = (
        [c for c in reply.calls if c["name"] in expected or c["name"] not in read_only]
        for reply in right
    )
    names = [call["name"] for call in first]
    if any([call["name"] for call in other] != names for other in others):
        return case
    calls = tuple(_apart(call, right, wrong) for call in map(_shared, first, *others))
    ruled = replace(case, calls=calls) if calls or not any(r.calls for r in right) else case
    # `expect.calls` allows further calls, so only `forbid` can turn down an extra one.
    made = {call["name"] for reply in right for call in reply.calls}
    passing = (reply for reply in wrong if meets_calls(labeller, ruled, reply))
    extra = {call["name"] for reply in passing for call in reply.calls} - made - set(read_only)
    return replace(ruled, forbid=(*case.forbid, *sorted(extra - set(case.forbid))))


def _shared(call: dict[str, Any], *others: dict[str, Any]) -> ExpectedCall:
    arguments = {
        name: value
        for name, value in call["args"].items()
        if all(other["args"].get(name) == value for other in others)
        and not (isinstance(value, str) and is_sentence(value))
    }
    return ExpectedCall(call["name"], arguments)


def _apart(
    call: ExpectedCall, right: Sequence[ModelAnswer], wrong: Sequence[ModelAnswer]
) -> ExpectedCall:
    """With null for each argument that only wrong replies give."""
    own, rivals = (
        [each["args"] for reply in replies for each in reply.calls if each["name"] == call.name]
        for replies in (right, wrong)
    )
    given = {name: value for args in own for name, value in args.items()} | call.args
    return replace(call, args=with_nulls(call.args, given, rivals))


def meets_calls(labeller: Labeller, case: Case, reply: ModelAnswer) -> bool:
    """On the calls as the gate sees them: under `match`, and in any order within a turn."""
    made = labeller.tool_use(reply).calls
    if any(call.name in case.forbid for call in made) or (made and case.calls == ()):
        return False
    return len(found_in_order(case.calls or (), made)) == len(case.calls or ())


def calls_cannot_tell() -> NoLabel:
    return NoLabel(
        "No list of expected calls can express this choice.",
        "Mark the tool as `read_only`, or leave its argument out under `match`.",
    )
