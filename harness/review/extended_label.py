"""A ruling on what a label left open. The label gains those values, and keeps all that it had."""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace

from noworse.core.cases import WHOLE, Case
from noworse.core.uncovered import Subject
from noworse.harness.review.disagreements import ModelAnswer
from noworse.harness.review.labeller import Expected, Labeller, NoLabel
from noworse.testgen.assertions.leaves import in_order_of
from noworse.testgen.assertions.matching import Pairing, Place
from noworse.testgen.assertions.requirements import outcomes
from noworse.testgen.scoring import Scorer

_CALLS = "calls"


class LabelExtender:
    """For the subjects in which the two replies differ. Others, which may vary, stay open."""

    def __init__(
        self,
        scorer: Scorer,
        labeller: Labeller,
        subjects: Sequence[Subject],
        read_only: Collection[str],
    ) -> None:
        self._read_only = read_only
        self._matching, self._labeller = scorer.matching, labeller
        self._fields = {subject.field for subject in subjects if not subject.tool}
        self._arguments = [subject for subject in subjects if subject.tool]
        if self._arguments and not self._labeller.tools:
            # A BAML function's calls are part of its result.
            self._fields.add(WHOLE)

    def extended(
        self, case: Case, right: Sequence[ModelAnswer], wrong: Sequence[ModelAnswer]
    ) -> Case:
        if not right:
            return self._labeller.ruling_out(case, (_given(self._added({}, r)) for r in wrong))
        known, accepted = outcomes(case) or [{}], []
        for reply in right:
            for outcome in [e for e in known if self._labeller.meets(e, reply)] or known[:1]:
                if (new := outcome | self._added(outcome, reply)) not in accepted:
                    accepted.append(new)
        if not all(accepted) or any(self._labeller.meets(e, r) for e in accepted for r in wrong):
            problem = "No label on fields tells these answers apart."
            raise NoLabel(problem, "Give an assertion, or leave the field out under `match`.")
        others = [
            e for e in known if e and not any(self._labeller.meets(e, r) for r in (*right, *wrong))
        ]
        first, *rest = accepted + (others if len(known) > 1 else [])
        # Under `expect`, `calls` allows further calls. Under `also_accept` it lists them all.
        if self._labeller.tools and _CALLS in first:
            return replace(case, expect={}, also_accept=(first, *rest))
        return replace(case, expect=first, also_accept=tuple(rest))

    def _added(self, outcome: Expected, reply: ModelAnswer) -> Expected:
        facts = self._labeller.outcome(reply)
        if WHOLE in facts:
            return {
                WHOLE: self._value(self._matching.root, WHOLE, facts[WHOLE], outcome.get(WHOLE))
            }
        added = self._paths(self._matching.root, WHOLE, facts, outcome)
        if self._arguments and self._labeller.tools:
            added[_CALLS] = self._calls(facts[_CALLS], outcome.get(_CALLS, []))
        return added

    def _calls(self, made: list[Expected], listed: list[Expected]) -> list[Expected]:
        """All of them, with the arguments that differ and those that were listed before."""
        named = {(call["name"], key) for call in listed for key in call.get("args", {})}
        for field, tool in self._arguments:
            named |= {(tool, key) for key in field.split(".")[2:3]}
        needed = {call["name"] for call in listed} | {tool for tool, _ in named}
        return [
            {"name": name, "args": {k: args.get(k) for tool, k in sorted(named) if tool == name}}
            for name, args in ((call["name"], call["args"]) for call in made)
            if name not in self._read_only or name in needed
        ]

    def _paths(self, place: Place, path: str, value: Any, outcome: Expected) -> Expected:
        """As `expect` holds them: an object's fields each under a path of its own."""
        if not isinstance(value, dict) or place.is_map or path in outcome:
            return {path: self._value(place, path, value, outcome.get(path))}
        found: Expected = {}
        for key, inner in self._keys(path, value).items():
            found |= self._paths(place.child(key), inner, value.get(key), outcome)
        return found

    def _value(self, place: Place, path: str, value: Any, known: Any) -> Any:
        """`known` is what the label already says of this place."""
        if isinstance(value, list):
            item = place.child("0")
            if isinstance(known, list) and place.style.overlap < 1:
                pairs = Pairing(item.accepts, known, value).largest()
                return [
                    self._value(item, path, value[pairs[at]], wanted) if at in pairs else wanted
                    for at, wanted in enumerate(known)
                ]
            if not isinstance(known, list) or len(known) != len(value):
                known = [None] * len(value)
            elif place.style.unordered:
                value = [value[index] for index in in_order_of(known, item, value)]
            return [self._value(item, path, *pair) for pair in zip(value, known, strict=True)]
        if not isinstance(value, dict) or place.is_map:
            return value
        known = known if isinstance(known, dict) else {}
        return known | {
            key: self._value(place.child(key), inner, value.get(key), known.get(key))
            for key, inner in self._keys(path, value).items()
        }

    def _keys(self, path: str, value: dict[str, Any]) -> dict[str, str]:
        """The members that lead to a differing field, with their paths. One left out is null."""
        prefix = f"{path}." if path else ""
        below = (field.removeprefix(prefix) for field in self._fields if field.startswith(prefix))
        keys = {rest.partition(".")[0] for rest in below if rest}
        whole = WHOLE in self._fields or (path in self._fields and not keys)
        return {key: prefix + key for key in (value if whole else sorted(keys))}


def _given(value: Any, inside: bool = False) -> Any:
    """Without the arguments that were left out, which an assertion does not take for null."""
    if isinstance(value, list):
        return [_given(item, inside) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: item for key, item in value.items() if item is not None or not inside}
    return {key: _given(item, key == "args") for key, item in kept.items()}
