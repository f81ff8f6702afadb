"""Runs of one candidate on new calls share one error budget, or enough of them would pass it."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from noworse.core.digest import digest
from noworse.core.evidence import RECENT_DAYS
from noworse.core.results import CandidateResult
from noworse.core.verdicts import Finding, Verdict
from noworse.harness.gate import risk_share, spent_its_risk
from noworse.harness.plan.plans import Plan
from noworse.harness.runner.runner import Runner
from noworse.harness.runner.store import RECENT_SECONDS
from noworse.harness.tasks.interface import CallableModel


class _Try(Struct):
    at: float
    number: int
    migration: str
    suite: str
    sample: str
    """The seed that drew its cases. Empty if all ran."""
    spent: bool = False
    passed: bool = False

    def goes_with(self, sample: str) -> bool:
        """A run of every case has no luck of the draw."""
        return not (sample and self.sample) or sample == self.sample


class Rerun:
    """This run's place among the recent tries of a candidate against an incumbent.

    A run that reuses a try's calls and its sample is still that try. Tries are found by the
    migration's name or by its cases, so a change to either does not start the count again.
    """

    def __init__(self, plan: Plan, runner: Runner, model: CallableModel, sample: str) -> None:
        self._plan, self._store, self._name = plan, runner.store, model.name
        self._key = f"tries/2/{digest(plan.incumbent.key, model.key)}"
        stored = msgspec.convert(self._store.note(self._key) or [], list[_Try])
        self._tries = [each for each in stored if each.at >= runner.started - RECENT_SECONDS]
        name, suite = plan.name, plan.suite_digest
        own = [each for each in self._tries if each.migration == name or each.suite == suite]
        same = [each for each in own if each.at >= runner.since and each.goes_with(sample)]
        if not same:
            same = [_Try(runner.started, 1 + _spent_since_a_pass(own), name, suite, sample)]
            self._tries += same
        self._current = current = same[-1]
        current.migration, current.suite, current.sample = name, suite, sample or current.sample
        self._store.put_note(self._key, self._tries)

    @property
    def share(self) -> float:
        return risk_share(self._current.number)

    def end(self, result: CandidateResult) -> None:
        self._current.passed = result.decision.verdict is Verdict.PASS
        self._current.spent |= spent_its_risk(result, self._plan.budget)
        self._store.put_note(self._key, self._tries)

    def findings(self) -> Iterator[Finding]:
        if self._current.number > 1:
            confidence = 1 - (1 - self._plan.sampling.confidence) * self.share
            yield Finding(
                code="rerun",
                severity="note",
                message=f"This is try {self._current.number} of {self._name} on new calls within "
                f"{RECENT_DAYS} days. Each try could pass by luck, so this one needs a "
                f"confidence of {confidence:.2%}.",
                candidate=self._name,
            )


def _spent_since_a_pass(tries: list[_Try]) -> int:
    spent = 0
    for each in tries:
        spent = 0 if each.passed else spent + each.spent
    return spent
