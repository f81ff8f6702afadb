"""Assertions that raise on every answer. Both models fail them alike, which hides any harm."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from noworse.core.cases import Assertion, Case, Expression, PythonRule
from noworse.core.evidence import INCUMBENT, Draw, Estimate, Observation

_Rule = tuple[str, str]
"""Its name, and its text or function. Cases give one name to different rules."""


class BrokenAssertions:
    """`shared` are the migration's own. One that judged a single answer is not broken."""

    def __init__(self, cases: Sequence[Case], shared: Sequence[Assertion], margin: float) -> None:
        self._cases, self._shared, self._margin = cases, shared, margin
        self._ran: set[int] = set()
        self._working: set[_Rule] = set()
        self._raised: defaultdict[_Rule, Counter[tuple[int, int]]] = defaultdict(Counter)
        """How often, by side and case."""

    def record(self, draw: Draw, seen: Observation) -> None:
        if seen.gap or seen.profile.unusable:
            return
        self._ran.add(draw.case)
        for rule in self._rules(self._cases[draw.case]):
            if rule[0] in seen.raised:
                self._raised[rule][draw.side, draw.case] += 1
            else:
                self._working.add(rule)

    def amend(self, side: int, estimate: Estimate) -> Estimate:
        """Their answers are unscored, if there are enough to hide a drop of the whole margin."""
        unscored, cases = Counter[str](), set()
        for rule in sorted(self._raised.keys() - self._working):
            for (whose, case), times in self._raised[rule].items():
                if whose == side and (old := self._raised[rule][INCUMBENT, case]):
                    unscored[_why(rule[0])] += old + times
                    cases.add(case)
        if len(cases) <= self._margin * len(self._ran):
            return estimate
        return replace(estimate, unscored=dict(unscored + Counter(estimate.unscored)))

    def _rules(self, case: Case) -> Iterator[_Rule]:
        for rule in (*case.assertions, *self._shared):
            if isinstance(rule, Expression | PythonRule):
                yield rule.name, rule.source if isinstance(rule, Expression) else rule.ref


def _why(name: str) -> str:
    return (
        f"The assertion `{name}` raised an error on every answer of both models. "
        "Fix it, or have it return false, and run again: stored answers are scored anew."
    )
