"""From answers that a person accepted or turned down to a label that says the same."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

from msgspec.structs import replace

from noworse.baml.values import Inexpressible
from noworse.core.cases import RULED_OUT, WHOLE, Case, ExpectedCall, Expression, Miss
from noworse.core.errors import InputError
from noworse.core.messages import as_text
from noworse.core.trials import Outcome, ToolCall, Trial, Turn
from noworse.harness.review.disagreements import ModelAnswer
from noworse.harness.tasks.interface import ToolUse
from noworse.harness.tasks.trial_scorer import TrialScorer
from noworse.testgen.assertions.free_text import is_prose
from noworse.testgen.assertions.matching import Place, keys_of
from noworse.testgen.assertions.requirements import outcomes
from noworse.testgen.assertions.variants import unwrapped
from noworse.testgen.blocks.conditions import Part, condition
from noworse.testgen.corpus.chat_fields import replies_in_text

Expected = dict[str, Any]
"""One right outcome, in the form of `Case.expect`."""

ALIKE = "No label on fields tells these answers apart. Accept both, or give an assertion."

_WORDING = object()


class NoLabel(InputError):
    """The choice cannot be written as a label. The message names no model."""


class Labeller:
    """For the replies to one case. They are scored as the gate scores them."""

    def __init__(self, trial_scorer: TrialScorer, case: Case) -> None:
        self._trial_scorer, self._case = trial_scorer, case
        self._scorer = scorer = trial_scorer.scorer
        self._root = scorer.matching.root
        self.tools = scorer.signature.tools and replies_in_text(scorer.signature)
        """Whether an answer lists its calls under `calls`, as a chat's does."""

    def trial(self, reply: ModelAnswer) -> Trial:
        listed = reply.value if self.tools and reply.outcome is Outcome.ANSWERED else {}
        calls = reply.turns or [
            (ToolCall("", call["name"], as_text(call["args"]), call["result"]),)
            for call in listed.get("calls", ())
        ]
        turns = (*(Turn((), calls=turn) for turn in calls), Turn((), listed.get("text", "")))
        return Trial(reply.outcome, turns, 0, reply.value)

    def tool_use(self, reply: ModelAnswer) -> ToolUse:
        return self._trial_scorer.task.tool_use(self._case, self.trial(reply))

    def misses(self, case: Case, reply: ModelAnswer) -> tuple[Miss, ...]:
        return self._trial_scorer.misses(case, self.trial(reply))

    def passes(self, case: Case, reply: ModelAnswer) -> bool:
        return not self.misses(case, reply)

    def broken_rules(self, reply: ModelAnswer) -> list[Miss]:
        """What the reply misses whichever outcomes the case accepts."""
        rules = tuple(r for r in self._case.assertions if not r.name.startswith(RULED_OUT))
        bare = replace(without_outcomes(self._case), assertions=rules)
        missed = {miss.requirement for miss in self.misses(self._case, reply)}
        return [miss for miss in self.misses(bare, reply) if miss.requirement in missed]

    def alike(self, one: ModelAnswer, other: ModelAnswer) -> bool:
        """Whether a ruling on one holds for the other."""
        if Outcome.ANSWERED not in (one.outcome, other.outcome):
            return True
        facts, other_facts = self.outcome(one), self.outcome(other)
        same = facts and self.meets(facts, other) and self.meets(other_facts, one)
        return bool(same or one.value == other.value) and self._misses_and_calls(
            one
        ) == self._misses_and_calls(other)

    def _misses_and_calls(self, reply: ModelAnswer) -> object:
        return {miss.requirement for miss in self.misses(self._case, reply)}, reply.calls

    def outcome(self, reply: ModelAnswer, with_malformed: bool = False) -> Expected:
        """What a reply says, without its free text. Empty if that leaves nothing."""
        if reply.outcome is not Outcome.ANSWERED:
            return {}
        value = _facts(self._root, self._decision(reply, with_malformed))
        if isinstance(value, dict) and not self._root.is_map:
            return {k: v for k, v in value.items() if not (self.tools and k == "text")}
        return {} if value is _WORDING else {WHOLE: value}

    def relabel(
        self, case: Case, right: Sequence[ModelAnswer], wrong: Sequence[ModelAnswer]
    ) -> Case:
        """The case with the least change that passes the right replies and fails the wrong."""
        if self._scorer.labelled(case) and self.separates(case, right, wrong):
            return case
        lifted = {miss.requirement for reply in right for miss in self.misses(case, reply)}
        rules = tuple(
            r for r in case.assertions if not (r.name.startswith(RULED_OUT) and r.name in lifted)
        )
        kept = [e for e in self._accepted(case) if not any(self.meets(e, r) for r in wrong)]
        for reply in right:
            if not any(self.meets(expected, reply) for expected in kept):
                kept.append(self._expected(reply, wrong))
        case = replace(without_outcomes(case), assertions=rules)
        if not kept:
            # A rule sees the calls as they were made, with any that were malformed.
            forms = (
                self.outcome(reply, with_malformed)
                for reply in wrong
                for with_malformed in (False, True)
            )
            case = self.ruling_out(case, forms)
        for form in self._forms(case, kept):
            if self.separates(form, right, wrong):
                return form
        raise NoLabel(ALIKE)

    def _decision(self, reply: ModelAnswer, with_malformed: bool = False) -> Any:
        """The reply's value, less what the model had no say in, and less its malformed calls."""
        value = unwrapped(reply.value)
        if not self.tools:
            return value
        calls = (
            value["calls"] if with_malformed else self.tool_use(reply).well_formed(value["calls"])
        )
        return value | {"calls": [{"name": c["name"], "args": c["args"]} for c in calls]}

    def separates(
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

    def _expected(self, reply: ModelAnswer, wrong: Sequence[ModelAnswer]) -> Expected:
        if not (expected := self.outcome(reply)):
            raise NoLabel("That answer is all free text, so only an assertion can describe it.")
        own = self._decision(reply)
        rivals = [self._decision(other) for other in wrong if self.meets(expected, other)]
        if WHOLE in expected:
            return {WHOLE: with_nulls(expected[WHOLE], own, rivals)}
        return dict(with_nulls(expected, own, rivals))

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

    def ruling_out(self, case: Case, wrong: Iterable[Expected]) -> Case:
        whole = Part.whole(self._scorer.signature, self._root)
        try:
            sources = dict.fromkeys(
                " and ".join(condition(whole, keys_of(path), v) for path, v in expected.items())
                for expected in filter(None, wrong)
            )
        except Inexpressible:
            raise NoLabel("These answers are too large to rule out with an assertion.") from None
        taken = {rule.name for rule in case.assertions}
        names = (name for n in count(1) if (name := f"{RULED_OUT}{n}") not in taken)
        rules = tuple(Expression(next(names), f"not ({source})") for source in sources)
        return replace(case, assertions=case.assertions + rules)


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


def with_nulls(expected: Any, own: Any, rivals: Sequence[Any]) -> Any:
    """Null for what `own` left out and a rival gave. An object otherwise allows more members."""
    if isinstance(expected, list):
        lists = [r for r in rivals if isinstance(r, list) and len(r) == len(expected)]
        return [with_nulls(e, own[at], [r[at] for r in lists]) for at, e in enumerate(expected)]
    if not isinstance(expected, dict):
        return expected
    objects = [rival for rival in rivals if isinstance(rival, dict)]
    kept = {k: with_nulls(e, own[k], [r.get(k) for r in objects]) for k, e in expected.items()}
    return kept | {key: None for rival in objects for key in rival if key not in own}
