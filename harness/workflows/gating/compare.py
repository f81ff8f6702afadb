"""The gate at work: the contest asks for calls, the runner makes them, and the gate judges."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

from noworse.core.cases import Case
from noworse.core.evidence import INCUMBENT, Draw, Estimate, Sampling
from noworse.core.results import CandidateResult, Change, ChangeKind, Side
from noworse.core.trials import Outcome
from noworse.core.verdicts import Budget
from noworse.harness.judging.contest import Contest
from noworse.harness.reports.rulings import decide
from noworse.harness.running.runner import Runner
from noworse.harness.tasks.base import Entrant
from noworse.harness.workflows.gating.tally import Tally
from noworse.harness.workflows.plan import Plan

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
    candidates: Sequence[Entrant],
    *,
    cases: Sequence[Case] | None = None,
    sampling: Sampling | None = None,
    budget: Budget | None = None,
    series: str = "",
) -> Comparison:
    """Gate the candidates, by default on all of the plan's cases and under its own rules."""
    cases = plan.cases if cases is None else cases
    sides = [plan.incumbent, *candidates]
    labelled = [plan.scorer.labelled(case) for case in cases]
    sampling, budget = sampling or plan.sampling, budget or plan.budget
    contest = Contest(cases, labelled, len(candidates), sampling, budget, plan.name)
    tallies = [Tally(side, cases, plan.examiner, runner, series) for side in sides]
    stopped: dict[int, str] = {}
    for draws in _batches(contest, max(_LEAST_BATCH, _WAVES * plan.spec.concurrency)):
        jobs = [tallies[side].job(case, repeat) for side, case, repeat in draws]
        for draw, trial in zip(draws, await runner.run(jobs, plan.incumbent), strict=True):
            if trial is not None:
                contest.record(draw, tallies[draw.side].observe(draw.case, draw.repeat, trial))
        for side in list(contest.running):
            if halt := runner.halted(sides[side]) or runner.halted(plan.incumbent):
                stopped[side] = str(halt)
                contest.withdraw(side)
    results = [
        _result(budget, contest, side, tallies, stopped.get(side)) for side in range(1, len(sides))
    ]
    return Comparison(tallies[INCUMBENT].side(contest.figures(INCUMBENT)), results, tallies)


def _batches(contest: Contest, size: int) -> Iterator[Sequence[Draw]]:
    """What the contest asks for, a case's repeats in order, and not too much to hold at once."""
    while draws := sorted(contest.next_draws(), key=attrgetter("repeat")):
        for start in range(0, len(draws), size):
            if contest.running:
                yield draws[start : start + size]


def _result(
    budget: Budget, contest: Contest, side: int, tallies: list[Tally], stopped: str | None
) -> CandidateResult:
    estimate = contest.estimate(side)
    return CandidateResult(
        side=tallies[side].side(contest.figures(side)),
        decision=decide(estimate, budget, stopped),
        estimate=estimate,
        halted=stopped,
        changes=tuple(_changes(estimate, tallies[INCUMBENT], tallies[side])),
    )


def _changes(estimate: Estimate, incumbent: Tally, candidate: Tally) -> Iterator[Change]:
    groups: dict[ChangeKind, Sequence[str]] = {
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
            candidate=candidate.answer(index),
        )
