"""From answers that a person accepted or turned down to a label that says the same."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from noworse.baml.values import Inexpressible
from noworse.core.cases import RULED_OUT, WHOLE, Case, ExpectedCall, Expression
from noworse.core.errors import InputError
from noworse.core.trials import Outcome
from noworse.harness.review.disagreements import ModelAnswer
from noworse.harness.tasks.tools.validator import includes
from noworse.testgen.assertions.free_text import is_prose
from noworse.testgen.assertions.matching import Place, keys_of
from noworse.testgen.assertions.requirements import outcomes
from noworse.testgen.assertions.variants import unwrapped
from noworse.testgen.blocks.conditions import Part, condition
from noworse.testgen.corpus.chat_fields import replies_in_text
from noworse.testgen.scoring import Scorer

Expected = dict[str, Any]
"""One right outcome, in the form of `Case.expect`."""

_WORDING = object()


class NoLabel(InputError):
    """The choice cannot be written as a label. The message names no model."""


class Labeller:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._root = scorer, scorer.matching.root
        self.tools = scorer.signature.tools and replies_in_text(scorer.signature)
        """Whether an answer lists its calls under `calls`, as a chat's does."""

    def outcome(self, reply: ModelAnswer) -> Expected:
        """What a reply says, without its free text. Empty if that leaves nothing."""
        if reply.outcome is not Outcome.ANSWERED:
            return {}
        value = _facts(self._root, self._decision(reply))
        if isinstance(value, dict) and not self._root.is_map:
            return {k: v for k, v in value.items() if not (self.tools and k == "text")}
        return {} if value is _WORDING else {WHOLE: value}

    def passes(self, case: Case, reply: ModelAnswer) -> bool:
        """Whether the reply meets the label and the migration's assertions."""
        if reply.outcome is not Outcome.ANSWERED or self._scorer.score(case, reply.value, 0):
            return False
        if reply.calls and not meets_calls(case, reply):
            return False
        return case.calls is None or not self.tools or _in_order(case.calls, reply.value["calls"])

    def relabel(
        self, case: Case, right: Sequence[ModelAnswer], wrong: Sequence[ModelAnswer]
    ) -> Case:
        """The case with the least change that passes the right replies and fails the wrong."""
        if self._scorer.labelled(case) and self._separates(case, right, wrong):
            return case
        rules = tuple(rule for rule in case.assertions if not rule.name.startswith(RULED_OUT))
        kept = [e for e in self._accepted(case) if not any(self.meets(e, r) for r in wrong)]
        for reply in right:
            if not any(self.meets(expected, reply) for expected in kept):
                kept.append(self._expected(reply))
        if not kept:
            rules += self.ruling_out(map(self.outcome, wrong))
        forms = self._forms(replace(without_outcomes(case), assertions=rules), kept)
        for form in forms:
            if self._separates(form, right, wrong):
                return form
        raise NoLabel(self._why_not(forms[-1], right))

    def _decision(self, reply: ModelAnswer) -> Any:
        """The reply's value, less what the model had no say in."""
        value = unwrapped(reply.value)
        if not self.tools:
            return value
        return value | {"calls": [{"name": c["name"], "args": c["args"]} for c in value["calls"]]}

    def _separates(
        self, case: Case, right: Sequence[ModelAnswer], wrong: Sequence[ModelAnswer]
    ) -> bool:
        passed = [self.passes(case, reply) for reply in (*right, *wrong)]
        return passed == [True] * len(right) + [False] * len(wrong)

    def _accepted(self, case: Case) -> list[Expected]:
        if case.calls is None or not self.tools:
            return outcomes(case)
        calls = [{"name": call.name, "args": call.args} for call in case.calls]
        return [each | {"calls": calls} for each in outcomes(case) or [{}]]

    def meets(self, expected: Expected, reply: ModelAnswer) -> bool:
        answered = reply.outcome is Outcome.ANSWERED
        return answered and not self._scorer.matching.differences(expected, self._decision(reply))

    def _expected(self, reply: ModelAnswer) -> Expected:
        if reply.outcome is not Outcome.ANSWERED:
            raise NoLabel("A call that gave no usable answer cannot be right.")
        if expected := self.outcome(reply):
            return expected
        raise NoLabel("That answer is all free text, so only an assertion can describe it.")

    def _forms(self, case: Case, accepted: list[Expected]) -> list[Case]:
        """Ways to write these outcomes, the more lenient first."""
        if not accepted:
            return [case]
        first, *others = accepted
        if not (self.tools and "calls" in first):
            return [replace(case, expect=first, also_accept=tuple(others))]
        # `expect.calls` allows further calls, but no alternative. `also_accept` lists them all.
        calls = tuple(ExpectedCall(call["name"], call.get("args", {})) for call in first["calls"])
        fields = {key: value for key, value in first.items() if key != "calls"}
        lenient = [] if others else [replace(case, expect=fields, calls=calls)]
        return [*lenient, replace(case, also_accept=tuple(accepted))]

    def ruling_out(self, wrong: Iterable[Expected]) -> tuple[Expression, ...]:
        whole = Part.whole(self._scorer.signature, self._root)
        try:
            sources = dict.fromkeys(
                " and ".join(condition(whole, keys_of(path), v) for path, v in expected.items())
                for expected in filter(None, wrong)
            )
        except Inexpressible:
            raise NoLabel("These answers are too large to rule out with an assertion.") from None
        return tuple(Expression(f"{RULED_OUT}{n}", f"not ({s})") for n, s in enumerate(sources, 1))

    def _why_not(self, case: Case, right: Sequence[ModelAnswer]) -> str:
        misses = [miss for reply in right for miss in self._scorer.score(case, reply.value, 0)]
        if misses:
            return f"That would accept an answer that breaks `{misses[0].requirement}`."
        return "No label on fields tells these answers apart. Accept both, or give an assertion."


def without_outcomes(case: Case) -> Case:
    return replace(case, expect={}, also_accept=(), calls=None)


def _facts(place: Place, value: Any) -> Any:
    """An object can leave out a field of free text. A list or a map is compared whole."""
    if place.ignored:
        return _WORDING
    if isinstance(value, list):
        items = [_facts(place.child("0"), item) for item in value]
        return _WORDING if _WORDING in items else items
    if isinstance(value, dict):
        fields = {key: _facts(place.child(key), item) for key, item in value.items()}
        kept = {key: item for key, item in fields.items() if item is not _WORDING}
        return _WORDING if place.is_map and kept != fields else kept
    return _WORDING if isinstance(value, str) and is_prose(place, value) else value


def meets_calls(case: Case, reply: ModelAnswer) -> bool:
    """For a reply whose calls are no part of its value."""
    if any(call["name"] in case.forbid for call in reply.calls):
        return False
    return case.calls is None or _in_order(case.calls, list(reply.calls))


def _in_order(wanted: Sequence[ExpectedCall], made: list[dict[str, Any]]) -> bool:
    remaining = iter(made)
    return bool(wanted or not made) and all(
        any(each["name"] == call.name and includes(call.args, each["args"]) for each in remaining)
        for call in wanted
    )
