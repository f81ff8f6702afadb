"""Times a few cases on each model alone, where a server of the user's own may have queued calls.

In a queue every call waits for the others, so a slow model can look as fast as a quick one.
"""

from bisect import bisect, bisect_left
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from math import inf
from operator import attrgetter
from statistics import fmean

from msgspec.structs import replace

from noworse.core.cases import Case
from noworse.core.evidence import LATENCY_FLOOR_MS, Estimate, TimesAlone
from noworse.core.trials import Outcome, Trial
from noworse.core.verdicts import Budget
from noworse.harness.gate import held_up
from noworse.harness.migrate.tally import Tally
from noworse.harness.plan.plans import Plan
from noworse.harness.runner.runner import Job, Runner
from noworse.harness.runner.turns import at_own_server
from noworse.harness.tasks.interface import CallableModel

PROBES = 12
_SERIES = "queue probe"
_SHORTEST_QUEUE_MS = 4 * LATENCY_FLOOR_MS
"""A busy machine alone can make calls this slow."""


async def times_alone(
    plan: Plan, runner: Runner, pair: tuple[Tally, Tally], estimate: Estimate, budget: Budget
) -> TimesAlone | None:
    """The candidate is called only if the incumbent turns out to be much faster alone."""
    incumbent, candidate = pair
    longest = (estimate.candidate.p95_ms or 0) / LATENCY_FLOOR_MS
    if (
        not at_own_server(incumbent.model)
        or (estimate.incumbent.p95_ms or 0) < _SHORTEST_QUEUE_MS
        or longest <= budget.limits.get("p95_ratio", inf)
    ):
        return None
    pinned = plan.pin.header.alone_ms if plan.pin and incumbent.model.pinned else None
    crowded = dict(islice(_crowded(runner, incumbent, candidate, pinned), PROBES))
    if not _may_have_queued(crowded.values()):
        return None
    cases = [incumbent.cases[index] for index in crowded]
    shared_ms = fmean(trial.ms for trial in crowded.values())
    old = pinned or await _alone(runner, incumbent.model, cases)
    if not (cases := [case for case in cases if case.digest in old]):
        return TimesAlone(shared_ms, 0)
    times = TimesAlone(shared_ms, fmean(old[case.digest] for case in cases), pinned=bool(pinned))
    new = await _alone(runner, candidate.model, cases) if held_up(times) else {}
    return replace(times, candidate_ms=fmean(new.values() or [0]))


async def times_to_pin(plan: Plan, runner: Runner, trials: Iterable[Trial]) -> dict[str, float]:
    """A pinned incumbent is not called again, so it is timed alone now."""
    if plan.pin and plan.incumbent.pinned:
        return plan.pin.header.alone_ms
    if not (
        at_own_server(plan.incumbent) and plan.spec.concurrency > 1 and _may_have_queued(trials)
    ):
        return {}
    cases = sorted(plan.cases, key=attrgetter("digest"))[:PROBES]
    times = await _alone(runner, plan.incumbent, cases)
    if halt := runner.halted(plan.incumbent):
        raise halt
    return times


def _may_have_queued(trials: Iterable[Trial]) -> bool:
    return fmean([trial.ms - trial.own_ms for trial in trials] or [0]) >= _SHORTEST_QUEUE_MS


async def _alone(runner: Runner, model: CallableModel, cases: Iterable[Case]) -> dict[str, float]:
    """The time of each case, by its digest, with no other call in flight."""
    times = {}
    for case in cases:
        [trial] = await runner.run([Job(model, case, 0, _SERIES)])
        if trial and not trial.cold and trial.outcome is not Outcome.GAP:
            times[case.digest] = trial.ms
    return times


def _crowded(
    runner: Runner, incumbent: Tally, candidate: Tally, pinned: Mapping[str, float] | None
) -> Iterator[tuple[int, Trial]]:
    """For each case, a trial of the incumbent during which another call ended."""
    ends = sorted(incumbent.made + candidate.made)
    # In no order of time: the first calls met a queue that was still short.
    for index, case in sorted(enumerate(incumbent.cases), key=lambda each: each[1].digest):
        if pinned is None or case.digest in pinned:
            repeats = reversed(range(max(incumbent.runs[index], bool(pinned))))
            for trial in filter(None, (runner.stored(incumbent.job(index, n)) for n in repeats)):
                since = bisect(ends, trial.at - trial.ms / 1000)
                if not trial.cold and (pinned or since < bisect_left(ends, trial.at)):
                    yield index, trial
                    break
