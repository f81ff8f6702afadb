"""The gate at work: the test asks for calls, the runner makes them, and the gate judges."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from msgspec.structs import replace

from noworse.core.cases import Case
from noworse.core.digest import digest
from noworse.core.evidence import (
    INCUMBENT,
    Draw,
    Estimate,
    Observation,
    RepeatLimits,
    Sampling,
    UnauthorizedCall,
)
from noworse.core.results import CandidateResult, Change, ChangeKind, Side
from noworse.core.trials import Outcome, Trial
from noworse.core.verdicts import Budget
from noworse.harness.gate import judge, unreached
from noworse.harness.migrate.broken_assertions import BrokenAssertions
from noworse.harness.migrate.history import History
from noworse.harness.migrate.probes import with_probes
from noworse.harness.migrate.reach import with_app_evidence
from noworse.harness.migrate.tally import Tally
from noworse.harness.migrate.traces import unauthorized_calls
from noworse.harness.plan.plans import Plan
from noworse.harness.runner.runner import Runner
from noworse.harness.statistics.schedule import is_sampled, level
from noworse.harness.statistics.sequential import SequentialTest
from noworse.harness.statistics.stalls import Stalls, TimedCall
from noworse.harness.tasks.interface import CallableModel
from noworse.harness.tasks.profiles import watched

MOST_CHANGES = 10_000
"""Cases shown in full for one candidate. The estimate lists the ids of them all."""

_LEAST_BATCH = 2048
_WAVES = 64
"""Of calls in a batch, so that waiting for its last call wastes little time."""


@dataclass(frozen=True)
class Comparison:
    incumbent: Side
    candidates: list[CandidateResult]
    tallies: list[Tally]
    """The incumbent's, then each candidate's."""
    history: History
    sequential: SequentialTest

    @property
    def judged(self) -> dict[CallableModel, CandidateResult]:
        models = (tally.model for tally in self.tallies[1:])
        return dict(zip(models, self.candidates, strict=True))

    def suspects(self) -> dict[str, list[str]]:
        """By case id, the requirements that every model missed every time it answered."""
        first = self.tallies[INCUMBENT]
        found = {}
        for index, missed in first.missed.items():
            ran = [tally for tally in self.tallies if tally.runs[index]]
            names = [
                name
                for name in sorted(missed.keys() - set(Outcome))
                if all(t.missed.get(index, Counter())[name] == t.runs[index] for t in ran)
            ]
            if names and len(ran) > 1:
                found[first.cases[index].id] = names
        return found


async def compare(
    plan: Plan,
    runner: Runner,
    candidates: Sequence[CallableModel],
    *,
    cases: Sequence[Case] | None = None,
    sampling: Sampling | None = None,
    budget: Budget | None = None,
    series: str = "",
    shares: Sequence[float] = (),
    free_text: bool = True,
    held_out: bool = False,
    test: Callable[..., SequentialTest] = SequentialTest,
) -> Comparison:
    """Gate the candidates, by default on all of the plan's cases and under its own rules."""
    cases = plan.cases if cases is None else cases
    sides = [plan.incumbent, *candidates]
    labelled = [plan.trial_scorer.counts(case) for case in cases]
    sampling, budget = sampling or plan.sampling, budget or plan.budget
    tallies = [Tally(side, cases, plan.trial_scorer, runner, series) for side in sides]
    history = History(plan, runner, tallies, level(len(cases), len(candidates), sampling))
    sampled = is_sampled(len(cases), sampling)
    broken = BrokenAssertions(
        cases, plan.shared_rules.assertions, budget.limits.get("accuracy_drop", 1)
    )
    sequential = test(
        cases,
        labelled,
        len(candidates),
        sampling,
        budget,
        (not series and sample_seed(plan, candidates)) or plan.name,
        shares,
        lambda side, estimate: broken.amend(side, history.amend(side, estimate)),
        [watched(plan.scorer, case) for case in cases] if sampled else (),
    )

    def incumbent_beside(side: int | None) -> Side:
        figures = sequential.figures(INCUMBENT, side)
        return tallies[INCUMBENT].side(figures, sequential.weights(side))

    stalls = Stalls()
    stopped: dict[int, str] = {}
    beside: dict[int, Side] = {}
    for draws in _batches(sequential, max(_LEAST_BATCH, _WAVES * plan.spec.concurrency)):
        # The incumbent goes on for the others, to cases that these candidates will never answer.
        for side in set(range(1, len(sides))) - sequential.running - beside.keys():
            beside[side] = incumbent_beside(side)
        jobs = [tallies[side].job(case, repeat) for side, case, repeat in draws]
        trials = await runner.run(jobs, plan.incumbent)
        for draw, seen in _observed(draws, trials, tallies, stalls):
            sequential.record(draw, seen)
            broken.record(draw, seen)
        for side in list(sequential.running):
            if halt := runner.halted(sides[side]) or runner.halted(plan.incumbent):
                stopped[side] = str(halt)
                sequential.withdraw(side)
    incumbent = incumbent_beside(None)
    results = [
        replace(
            _result(plan, budget, sequential, history, side, tallies, stopped.get(side), held_out),
            incumbent=beside.get(side) or (incumbent_beside(side) if sampled else incumbent),
        )
        for side in range(1, len(sides))
    ]
    results = [
        await with_probes(plan, runner, result, budget, (tallies[INCUMBENT], tally))
        for result, tally in zip(results, tallies[1:], strict=True)
    ]
    incumbent = replace(incumbent, spend=runner.account(plan.incumbent).spent)
    if free_text and plan.spec.judge:
        from noworse.harness.migrate.free_text import audited

        judged = dict(zip(candidates, results, strict=True))
        incumbent, results = await audited(
            plan, runner, incumbent, judged, cases, sampling, series, shares
        )
    offences = _listed(plan, tallies[INCUMBENT].unauthorized, tallies[INCUMBENT])
    incumbent = replace(incumbent, unauthorized=offences)
    return Comparison(incumbent, results, tallies, history, sequential)


def _observed(
    draws: Sequence[Draw], trials: Sequence[Trial | None], tallies: list[Tally], stalls: Stalls
) -> Iterator[tuple[Draw, Observation]]:
    calls = [
        (draw, trial.at, tallies[draw.side].observe(draw.case, draw.repeat, trial))
        for draw, trial in zip(draws, trials, strict=True)
        if trial is not None
    ]
    stalled = stalls.among(
        TimedCall(end - seen.ms / 1000, seen.ms, draw)
        for draw, end, seen in calls
        if seen.ms and not seen.gap
    )
    for draw, _, seen in calls:
        yield draw, replace(seen, stalled=True) if draw in stalled else seen


def sample_seed(plan: Plan, candidates: Sequence[CallableModel]) -> str:
    """Empty if every case runs.

    A prompt that was changed to suit the failures in one sample is judged on another. No name
    counts, or renaming would draw samples until one was lucky.
    """
    if not is_sampled(len(plan.cases), plan.sampling):
        return ""
    return digest(sorted({side.bundle.prompt for side in (plan.incumbent, *candidates)}))


def _batches(sequential: SequentialTest, size: int) -> Iterator[Sequence[Draw]]:
    """What the test asks for, a case's repeats in order, and not too much to hold at once."""
    while draws := sorted(sequential.next_draws(), key=attrgetter("repeat")):
        for start in range(0, len(draws), size):
            if sequential.running:
                yield draws[start : start + size]


def _result(
    plan: Plan,
    budget: Budget,
    sequential: SequentialTest,
    history: History,
    side: int,
    tallies: list[Tally],
    stopped: str | None,
    held_out: bool,
) -> CandidateResult:
    pair, weights = (tallies[INCUMBENT], tallies[side]), sequential.weights(side)
    estimate = with_app_evidence(plan, sequential.estimate(side), *pair, weights)
    offences = history.unauthorized(side) | tallies[side].unauthorized
    estimate = replace(
        estimate,
        unauthorized=_listed(plan, offences, tallies[side]),
        held_out=held_out,
        repeat_limits=_repeat_limits(plan),
    )
    stopped = stopped or unreached(estimate)
    return CandidateResult(
        side=tallies[side].side(sequential.figures(side), weights),
        decision=judge(estimate, budget, stopped),
        estimate=estimate,
        halted=stopped,
        changes=tuple(_changes(estimate, tallies[INCUMBENT], tallies[side], offences)),
    )


def _repeat_limits(plan: Plan) -> RepeatLimits:
    pinned = plan.pin.header.repeats if plan.pin and plan.incumbent.pinned else None
    return RepeatLimits(plan.sampling_up_to(None).max_repeats, plan.selection.exhaustive, pinned)


def _listed(
    plan: Plan, offences: Mapping[str, list[Trial]], tally: Tally
) -> tuple[UnauthorizedCall, ...]:
    calls = unauthorized_calls(plan.trial_scorer, offences, tally.cases)
    return tuple(replace(call, earlier=call.case not in tally.unauthorized) for call in calls)


def _changes(
    estimate: Estimate, incumbent: Tally, candidate: Tally, offences: Mapping[str, list[Trial]]
) -> Iterator[Change]:
    groups: dict[ChangeKind, Sequence[str]] = {
        "unauthorized": list(offences),
        "critical": estimate.critical_failed + estimate.critical_shared,
        "broke": estimate.broke,
        "differs": estimate.disagreements,
        "fixed": estimate.fixed,
        "flaky": estimate.flaky,
    }
    kinds: dict[str, ChangeKind] = {}
    for kind, ids in groups.items():
        for case_id in ids[: MOST_CHANGES - len(kinds)]:
            kinds.setdefault(case_id, kind)
    indexes = {case.id: index for index, case in enumerate(candidate.cases) if case.id in kinds}
    for case_id, kind in kinds.items():
        case = candidate.cases[index := indexes[case_id]]
        yield Change(
            case=case_id,
            kind=kind,
            input=case.input,
            tags=case.tags,
            critical=case.critical,
            incumbent=incumbent.answer(index),
            candidate=candidate.answer(index, next(iter(offences.get(case_id, ())), None)),
        )
