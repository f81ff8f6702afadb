"""The gate that judges a repaired prompt: on the held-out cases, then on the others."""

from collections.abc import Sequence
from functools import partial
from math import pi
from typing import NamedTuple

import msgspec
from msgspec import Struct, structs

from noworse.core.bundles import Bundle
from noworse.core.cases import Case
from noworse.core.digest import digest
from noworse.core.evidence import HELD_OUT, Sampling
from noworse.core.formatting import count
from noworse.core.results import CandidateResult, Side
from noworse.core.verdicts import Budget, Verdict
from noworse.harness.gate import (
    MIN_CASES,
    ON_TRAINING,
    TRAINING,
    guarded,
    judge,
    with_training,
    without_training,
)
from noworse.harness.migrate.compare import Comparison, compare
from noworse.harness.plan.plans import Plan
from noworse.harness.review.harvest import keep_disagreements
from noworse.harness.runner.runner import Runner
from noworse.harness.statistics.guards import shown_together
from noworse.harness.statistics.sequential import SequentialTest
from noworse.harness.statistics.sparing import SparingTest
from noworse.harness.tasks.interface import CallableModel

TRAINING_CONFIDENCE = 0.8
"""A corpus outside the margin must slip through both tests, and the held-out one carries the
stated risk. Holding this one to the same would double the gate's calls."""


class CaseSet(NamedTuple):
    """One of the two tests that a repaired prompt must win."""

    cases: Sequence[Case]
    sampling: Sampling
    budget: Budget


async def gate_again(
    plan: Plan,
    runner: Runner,
    model: CallableModel,
    held_out: CaseSet,
    training: Sequence[Case],
    series: str,
) -> tuple[Side, CandidateResult]:
    """The incumbent on the held-out cases, and the verdict. Calls are new unless they were lent."""

    async def gate_on(part: CaseSet, kind: str, after: SequentialTest | None = None) -> Comparison:
        cases, sampling, budget = part
        runner.progress.stage(f"Gating {model.name} on {count(len(cases), f'{kind} case')}")
        comparison = await compare(
            plan,
            runner,
            [model],
            cases=cases,
            sampling=sampling,
            budget=budget,
            series=series,
            # People's time goes to the cases that the optimizer never saw.
            free_text=kind != TRAINING,
            held_out=kind == HELD_OUT,
            # A pinned answer is free.
            test=SequentialTest if plan.fully_pinned else partial(SparingTest, after=after),
        )
        keep_disagreements(plan, runner, comparison.judged, series)
        return comparison

    first = await gate_on(held_out, HELD_OUT)
    incumbent, [unseen] = first.incumbent, first.candidates
    assert unseen.estimate
    if unseen.decision.verdict is not Verdict.PASS:
        estimate = without_training(unseen.estimate, len(training))
        return incumbent, structs.replace(unseen, estimate=estimate)
    second = await gate_on(training_part(training, held_out), TRAINING, first.sequential)
    [seen] = second.candidates
    assert seen.estimate
    # A runaway on a training case counts in the cost check too.
    estimate = with_training(first.history.amend(1, unseen.estimate), seen.estimate)
    guards, unreviewed = map(shown_together, first.sequential.harms(1), second.sequential.harms(1))
    estimate = structs.replace(
        estimate, guards=estimate.guards + guards, unreviewed=estimate.unreviewed + unreviewed
    )
    offences = incumbent.unauthorized + second.incumbent.unauthorized
    return structs.replace(incumbent, unauthorized=offences), CandidateResult(
        side=structs.replace(unseen.side, spend=seen.side.spend),
        decision=judge(estimate, plan.budget, seen.halted),
        estimate=estimate,
        halted=seen.halted,
        changes=unseen.changes + seen.changes,
        incumbent=unseen.incumbent,
    )


def at_attempt(sampling: Sampling, attempt: int, repairs: int) -> Sampling:
    """The shares of all attempts, 6 / (pi * attempt)², add up to one risk for all the repairs."""
    risk = (1 - sampling.confidence) * 6 / (pi * attempt) ** 2 / repairs
    return structs.replace(sampling, confidence=1 - risk)


def training_part(cases: Sequence[Case], held_out: CaseSet) -> CaseSet:
    """The optimizer chose its prompt by these cases, so they are no sample of traffic."""
    sampling = structs.replace(held_out.sampling, claim="corpus", confidence=TRAINING_CONFIDENCE)
    if len(cases) < MIN_CASES:
        # A test stops at once on so few cases, as they could never pass by themselves.
        sampling = structs.replace(sampling, exhaustive=True, repeats=sampling.max_repeats)
    limits = {key: limit for key, limit in held_out.budget.limits.items() if key in ON_TRAINING}
    # A tag's own limit replaces its guard, and the held-out cases settle that limit.
    cases = [
        structs.replace(case, tags=tuple(t for t in case.tags if guarded(t, held_out.budget)))
        for case in cases
    ]
    return CaseSet(cases, sampling, Budget(limits))


class RepairAttempt(Struct):
    bundle: str
    at: float
    attempt: int
    """One more than the attempts before it that have not passed since the last that did."""
    series: str
    passed: bool = False


class AttemptLog:
    def __init__(self, runner: Runner, sides: Sequence[Bundle], held_out: Sequence[Case]) -> None:
        self._runner = runner
        subject = digest([side.digest for side in sides], [case.digest for case in held_out])
        self._key = f"looks/1/{subject}"
        self._attempts = msgspec.convert(runner.store.note(self._key) or [], list[RepairAttempt])

    def reusable(self) -> list[RepairAttempt]:
        """Those whose calls the store still serves, so that to repeat one is to learn nothing."""
        return [attempt for attempt in self._attempts if attempt.at >= self._runner.since]

    def next_attempt(self) -> int:
        if not self._attempts or self._attempts[-1].passed:
            return 1
        return self._attempts[-1].attempt + 1

    def begin(self, bundle: Bundle) -> RepairAttempt:
        """Written down before its first call, so that stopping a bad attempt does not erase it."""
        for attempt in reversed(self.reusable()):
            if attempt.bundle == bundle.digest:
                return attempt
        series = f"{self._key}/{len(self._attempts)}"
        self._attempts.append(
            RepairAttempt(bundle.digest, self._runner.started, self.next_attempt(), series)
        )
        self._save()
        return self._attempts[-1]

    def of(self, series: str) -> RepairAttempt | None:
        return next((attempt for attempt in self._attempts if attempt.series == series), None)

    def mark_passed(self, attempt: RepairAttempt) -> None:
        attempt.passed = True
        self._save()

    def _save(self) -> None:
        self._runner.store.put_note(self._key, self._attempts)
