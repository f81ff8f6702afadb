"""Times a few cases on each model alone, where one server may have queued both together.

In a shared queue every call waits for the slow model's calls, so the two models look equally fast.
"""

from bisect import bisect
from collections.abc import Iterator
from itertools import islice
from math import inf
from statistics import fmean

from msgspec.structs import replace

from noworse.core.evidence import LATENCY_FLOOR_MS, Estimate, TimesAlone
from noworse.core.trials import Trial
from noworse.core.verdicts import Budget
from noworse.harness.gate import held_up
from noworse.harness.migrate.tally import Tally
from noworse.harness.runner.runner import Job, Runner
from noworse.harness.runner.turns import own_server

PROBES = 12
_SERIES = "queue probe"
_SHORTEST_QUEUE_MS = 4 * LATENCY_FLOOR_MS
"""A busy machine alone can make calls this slow."""


async def times_alone(
    runner: Runner, incumbent: Tally, candidate: Tally, estimate: Estimate, budget: Budget
) -> TimesAlone | None:
    """The candidate is called only if the incumbent turns out to be much faster alone."""
    server = own_server(incumbent.model)
    longest = (estimate.candidate.p95_ms or 0) / LATENCY_FLOOR_MS
    if (
        not server
        or server != own_server(candidate.model)
        or (estimate.incumbent.p95_ms or 0) < _SHORTEST_QUEUE_MS
        or longest <= budget.limits.get("p95_ratio", inf)
        or not (shared := dict(islice(_side_by_side(runner, incumbent, candidate), PROBES)))
        or fmean(trial.ms - trial.own_ms for trial in shared.values()) < _SHORTEST_QUEUE_MS
    ):
        return None

    async def alone(side: Tally) -> float:
        trials = await runner.run([Job(side.model, side.cases[i], 0, _SERIES) for i in shared])
        timed = [side.time_of_repeat(i, t) for i, t in zip(shared, trials, strict=True) if t]
        return fmean([*filter(None, timed)] or [0])

    times = TimesAlone(fmean(trial.ms for trial in shared.values()), await alone(incumbent))
    return replace(times, candidate_ms=await alone(candidate)) if held_up(times) else times


def _side_by_side(
    runner: Runner, incumbent: Tally, candidate: Tally
) -> Iterator[tuple[int, Trial]]:
    """The incumbent's trials, by case, during which the candidate got an answer."""
    ends = sorted(candidate.made)
    both = (i for i, runs in enumerate(candidate.runs) if runs and incumbent.runs[i])
    # In no order of time: the first cases met a queue that was still short.
    for index in sorted(both, key=lambda index: incumbent.cases[index].digest):
        trial = runner.stored(incumbent.job(index, 0))
        if not trial or trial.cold:
            continue
        if bisect(ends, trial.at - trial.ms / 1000) < bisect(ends, trial.at):
            yield index, trial
