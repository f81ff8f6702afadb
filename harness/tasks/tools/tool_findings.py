"""What is wrong with the tool rules, the expected calls and the recordings, before any call."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from noworse.core.cases import WHOLE, Case, ExpectedCall, Expression
from noworse.core.errors import InputError, suggest
from noworse.core.trials import ToolCall
from noworse.core.verdicts import Finding
from noworse.harness.tasks.tools.rules import Tool, require_tool
from noworse.harness.tasks.tools.validator import ToolCallValidator, approves
from noworse.testgen.assertions.expressions import EvaluationError, compiled, holds
from noworse.testgen.audit.expected_values import misfits
from noworse.testgen.audit.findings import Defect, FindingList
from noworse.testgen.audit.suite import audit

EarlierCalls = Callable[[Case], Sequence[ToolCall]]


def tool_findings(
    validator: ToolCallValidator, cases: Sequence[Case], history: EarlierCalls, *, answered: bool
) -> list[Finding]:
    """`answered` says that the recorder answers calls. A broken recording is an `InputError`."""
    tools, found = validator.tools, FindingList()
    for case in cases:
        _require_recordings(validator, case)
        for call in case.calls or ():
            for defect in _impossible(validator, case, call, history):
                found.add(defect.never_passes(case))
            if answered and call.name in tools and not _answers(tools[call.name], case):
                defect = Defect(
                    f"A call of `{call.name}` is expected, and would be answered with an error.",
                    "Record its result in `tool_results`, or give the tool a `result`.",
                )
                found.add(defect.finding("unrecorded", "warning", case.id, case.where))
    return [finding for tool in tools.values() for finding in _of_rules(tool)] + found.findings()


def _of_rules(tool: Tool) -> Iterator[Finding]:
    if tool.rules.shared_rules.assertions:
        yield from audit(tool.rules.signature, (), tool.rules.shared_rules)
    with suppress(EvaluationError):
        if tool.after and tool.after.when and holds(tool.after.when, {}):
            defect = Defect(
                f"The approval of `{tool.name}` holds of an empty result too.",
                "Say what an approval has, such as `this.approved == true`.",
            )
            yield defect.finding("vacuous", "warning", None, tool.where, tool.after.when)


def _require_recordings(validator: ToolCallValidator, case: Case) -> None:
    for key, names in (("forbid", case.forbid), ("tool_results", case.tool_results)):
        for name in names:
            require_tool(name, validator.tools, case.where, f"Case `{case.id}`, `{key}`: ")
    # Logs also record the calls that production's model got wrong.
    for name, entries in () if case.imported else case.tool_results.items():
        for entry in entries:
            for defect in _misfits(validator.tools[name], entry.args):
                problem = f"Case `{case.id}`: no call of `{name}` can get its recorded result."
                raise InputError(f"{problem} {defect.why}", defect.fix or "", case.where)


def _misfits(tool: Tool, arguments: dict[str, Any]) -> Iterator[Defect]:
    for defect in misfits(tool.rules.matching, arguments or {WHOLE: {}}):
        yield Defect(defect.why.replace("the result", f"`{tool.name}`"), defect.fix)


def _impossible(
    validator: ToolCallValidator, case: Case, call: ExpectedCall, history: EarlierCalls
) -> Iterator[Defect]:
    if (tool := validator.tools.get(call.name)) is None:
        yield Defect(f"There is no tool `{call.name}`.", suggest(call.name, validator.tools))
        return
    yield from _misfits(tool, call.args)
    for rule in tool.rules.shared_rules.assertions:
        if isinstance(rule, Expression) and _breaks(rule.source, call.args):
            why = f"The expected `{tool.name}` breaks its rule `{rule.name}`: {rule.source}."
            yield Defect(why, "Correct the expected arguments, or the rule.")
    if after := tool.after:
        approver = None if after.tool in case.forbid else validator.tools.get(after.tool)
        asked = _answers(approver, case) if approver else []
        if not any(approves(result, after) for result in asked) and not any(
            each.name == after.tool and approves(each.result, after) for each in history(case)
        ):
            why = f"It expects `{tool.name}`, but no result of `{after.tool}` can allow that."
            yield Defect(why, f"Record one for which `{after.when or 'true'}` holds.")


def _breaks(source: str, arguments: dict[str, Any]) -> bool:
    """Only a rule that reads nothing but the given arguments can be judged by them."""
    reads = compiled(source).reads
    fields = reads.get("this")
    if reads.keys() != {"this"} or not fields or not fields.keys() <= arguments.keys():
        return False
    # These leave the argument open: an object may hold more, and null may be left out.
    if any(isinstance(arguments[str(key)], dict | list | None) for key in fields):
        return False
    try:
        return not holds(source, arguments)
    except EvaluationError:
        return True


def _answers(tool: Tool, case: Case) -> list[Any]:
    recorded = [entry.result for entry in case.tool_results.get(tool.name, ())]
    return recorded if tool.spec.result is None else [*recorded, tool.spec.result]
