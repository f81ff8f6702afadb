"""The gate that judges a repaired prompt: fresh calls on held-out cases, then on the others."""

from collections.abc import Sequence
from math import pi
from typing import NamedTuple

from msgspec import structs

from noworse.core.cases import Case
from noworse.core.evidence import Estimate, Sampling
from noworse.core.results import CandidateResult, Side
from noworse.core.verdicts import Budget, Verdict
from noworse.core.wording import count
from noworse.harness.gate import MIN_CASES
from noworse.harness.reports.rulings import decide
from noworse.harness.running.runner import Runner
from noworse.harness.tasks.base import Entrant
from noworse.harness.workflows.gating.compare import compare
from noworse.harness.workflows.plan import Plan
from noworse.harness.workflows.upkeep.harvest import keep_disagreements

TRAINING = "training"

TRAINING_CONFIDENCE = 0.8
"""A corpus outside the margin must slip through both contests, and the held-out one carries the
stated risk. Holding this one to the same would double the gate's calls."""

_ON_TRAINING = ("accuracy_drop", "unauthorized")
"""Cost and latency are no easier on cases that the optimizer saw, so held-out ones settle them."""


class Part(NamedTuple):
    """One of the two contests that a repaired prompt must win."""

    cases: Sequence[Case]
    sampling: Sampling
    budget: Budget


async def gate_again(
    plan: Plan,
    runner: Runner,
    entrant: Entrant,
    held_out: Part,
    training: Sequence[Case],
    series: str,
) -> tuple[Side, CandidateResult]:
    """The incumbent on the held-out cases, and the verdict. No other `series` lends a call."""

    async def contest(part: Part, kind: str) -> tuple[Side, CandidateResult]:
        cases, sampling, budget = part
        runner.progress.stage(f"Gating {entrant.name} on {count(len(cases), f'{kind} case')}")
        comparison = await compare(
            plan, runner, [entrant], cases=cases, sampling=sampling, budget=budget, series=series
        )
        keep_disagreements(plan, runner, comparison, series)
        return comparison.incumbent, comparison.candidates[0]

    incumbent, unseen = await contest(held_out, "held-out")
    assert unseen.estimate
    if unseen.decision.verdict is not Verdict.PASS:
        # The unrun training cases keep a looser budget from reading this as a PASS in a report.
        unrun = unseen.estimate.unrun + len(training)
        estimate = structs.replace(unseen.estimate, unrun=unrun)
        return incumbent, structs.replace(unseen, estimate=estimate)
    _, seen = await contest(training_part(training, held_out), TRAINING)
    assert seen.estimate
    estimate = combine(unseen.estimate, seen.estimate)
    return incumbent, CandidateResult(
        side=structs.replace(unseen.side, spend=seen.side.spend),
        decision=decide(estimate, plan.budget, seen.halted),
        estimate=estimate,
        halted=seen.halted,
        changes=unseen.changes + seen.changes,
    )


def at_attempt(sampling: Sampling, attempt: int, repairs: int) -> Sampling:
    """The shares of all attempts, 6 / (pi * attempt)², add up to one risk for all the repairs."""
    risk = (1 - sampling.confidence) * 6 / (pi * attempt) ** 2 / repairs
    return structs.replace(sampling, confidence=1 - risk)


def training_part(cases: Sequence[Case], held_out: Part) -> Part:
    """The optimizer chose its prompt by these cases, so they are no sample of traffic."""
    sampling = structs.replace(held_out.sampling, claim="corpus", confidence=TRAINING_CONFIDENCE)
    if len(cases) < MIN_CASES:
        # A contest stops at once on so few cases, as they could never pass by themselves.
        sampling = structs.replace(sampling, exhaustive=True, repeats=sampling.max_repeats)
    limits = {key: limit for key, limit in held_out.budget.limits.items() if key in _ON_TRAINING}
    return Part(cases, sampling, Budget(limits))


def combine(held_out: Estimate, training: Estimate) -> Estimate:
    """The held-out estimate, with all that the training cases can hold against it."""
    extra = [
        structs.replace(measure, part=TRAINING)
        for measure in training.measures
        if measure.name in _ON_TRAINING
    ]
    return structs.replace(
        held_out,
        measures=(*held_out.measures, *extra),
        unrun=held_out.unrun + training.unrun,
        critical_failed=held_out.critical_failed + training.critical_failed,
        critical_shared=held_out.critical_shared + training.critical_shared,
        critical_open=held_out.critical_open + training.critical_open,
        broke=held_out.broke + training.broke,
        fixed=held_out.fixed + training.fixed,
        flaky=held_out.flaky + training.flaky,
    )
