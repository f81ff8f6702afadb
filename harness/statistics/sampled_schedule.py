"""Which calls come next on a large corpus. Each open check draws from its own cases."""

import numpy as np
from msgspec.structs import replace

from noworse.core.evidence import ALL_UP_TO, Estimate
from noworse.core.verdicts import Budget, Check, Decision, Verdict
from noworse.harness.gate import obstacles, sampled_harm, tolerated
from noworse.harness.statistics import schedule
from noworse.harness.statistics.bounds import Level
from noworse.harness.statistics.observations import Counts
from noworse.harness.statistics.sampled_estimate import LargeSample
from noworse.harness.statistics.schedule import FEWEST_PAIRS


class NextStage:
    """One look at one candidate."""

    def __init__(
        self,
        sample: LargeSample,
        estimate: Estimate,
        decision: Decision,
        budget: Budget,
        level: Level,
    ) -> None:
        self._sample, self._estimate, self._decision = sample, estimate, decision
        self._budget, self._level, self._plan = budget, level, sample.plan
        self._all, columns = self._plan.strata.everything, self._plan.strata.columns
        self._open = [
            (check, np.flatnonzero(columns.concerned([check])))
            for check in decision.checks
            if check.verdict is not Verdict.PASS
        ]

    def plan(self) -> bool:
        """Whether there is a next stage."""
        plan = self._plan
        if self._decision.verdict is Verdict.FAIL or not schedule.answering(self._estimate):
            return False
        if not plan.covered:
            if not plan.advance(self._before_covering()):
                plan.cover(self._budget)
            return True
        if plan.retry(self._sample.unanswered()):
            return True
        return plan.advance(self._worthwhile()) or plan.advance(self._sample.doubtful(self._budget))

    def _before_covering(self) -> list[Counts]:
        """Both models run for as long as the incumbent's answers are likely to be needed."""
        if self._compared(self._all) < FEWEST_PAIRS:
            return [self._all]
        return [
            scope
            for check, scope in self._open
            if check.tag is None and self._compared(scope) < ALL_UP_TO < len(scope)
            if not _needs_more_times(check)
        ]

    def _worthwhile(self) -> list[Counts]:
        plan, estimate = self._plan, self._estimate
        if self._decision.verdict is Verdict.PASS:
            return []
        partial = [(check, scope) for check, scope in self._open if not plan.is_whole(scope)]
        whole = [(check, scope) for check, scope in self._open if plan.is_whole(scope)]
        repeats = self._repeats(whole)
        harm = sampled_harm(estimate, self._budget)
        unknown = any(check.value is None for check, _ in self._open)
        barred = any(obstacles(self._certain(), self._budget)) or harm is Verdict.FAIL
        if barred or unknown or estimate.unrun or estimate.critical_open or (whole and not repeats):
            # No PASS will come. Only a FAIL can, and a review needs some cases to start from.
            over = [s for c, s in partial if (c.value or 0) > tolerated(c.name, c.limit)]
            return [*repeats, *over, *[self._all] * (self._compared(self._all) < ALL_UP_TO)]
        for check, scope in partial:
            if _needs_more_times(check):
                plan.widen(scope)
        more = [scope for check, own in partial for scope in self._resting_on(check, own)]
        return [*repeats, *more, *[self._all] * (harm is not Verdict.PASS or not self._open)]

    def _repeats(self, whole: list[tuple[Check, Counts]]) -> list[Counts]:
        """The open checks whose cases have all run, if running them again is worth it."""
        whole = [(check, scope) for check, scope in whole if len(scope)]
        if not whole:
            return []
        rounds, largest = min((self._plan.rounds(s), -len(s)) for _, s in whole)
        level = schedule.on_cases(self._level, -largest, self._plan.strata.columns.sampling)
        decision = replace(self._decision, checks=tuple(check for check, _ in whole))
        goes_on = schedule.goes_on(decision, self._certain(), self._budget, rounds, level)
        return [scope for _, scope in whole] if goes_on else []

    def _resting_on(self, check: Check, scope: Counts) -> list[Counts]:
        """A cost per completed case rests on the labelled cases too."""
        if check.name != "cost_ratio":
            return [scope]
        return [scope, scope[self._plan.strata.columns.labelled[scope]]]

    def _certain(self) -> Estimate:
        """Without the share of disagreements in a sample, which more cases may bring down."""
        if self._estimate.sample is None:
            return self._estimate
        return replace(self._estimate, sample=None, disagreements=())

    def _compared(self, scope: Counts) -> int:
        return len(self._plan.sample(scope))


def _needs_more_times(check: Check) -> bool:
    """More of the candidate's own calls bring down the bound on its p95. A ratio needs pairs."""
    return check.name == "p95_ms" and check.value is not None and check.value <= check.limit
