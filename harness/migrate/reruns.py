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
    spent: bool = False
    passed: bool = False


class Rerun:
    """This run's place among the recent tries of a candidate against an incumbent.

    A run that reuses the last try's calls is still that try.
    """

    def __init__(self, plan: Plan, runner: Runner, model: CallableModel) -> None:
        self._plan, self._store, self._name = plan, runner.store, model.name
        self._key = f"tries/1/{digest(plan.name, plan.incumbent.key, model.key)}"
        stored = msgspec.convert(self._store.note(self._key) or [], list[_Try])
        self._tries = [each for each in stored if each.at >= runner.started - RECENT_SECONDS]
        if not self._tries or self._tries[-1].at < runner.since:
            self._tries.append(_Try(runner.started, 1 + self._spent_since_a_pass()))
            self._store.put_note(self._key, self._tries)
        self._current = self._tries[-1]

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

    def _spent_since_a_pass(self) -> int:
        spent = 0
        for each in self._tries:
            spent = 0 if each.passed else spent + each.spent
        return spent
