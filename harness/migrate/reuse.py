"""Which earlier calls a repair's gate may count as its own first run of a case."""

from collections.abc import Collection, Mapping, Sequence
from statistics import median_low

from noworse.core.cases import Case
from noworse.core.evidence import COST_AND_LATENCY, Sampling
from noworse.core.trials import Outcome, Trial
from noworse.core.verdicts import Budget, Decision, Verdict
from noworse.harness.statistics import bounds, schedule
from noworse.harness.tasks.repeat_cache import cache_use


def usual(trials: Mapping[str, Trial]) -> set[str]:
    """The ids of the answers that cost what a new call would. The first ones find no cache."""
    read = {id_: cache_use(trial).read for id_, trial in trials.items()}
    warm = median_low(read.values()) if read else 0
    return {
        id_
        for id_, trial in trials.items()
        if trial.outcome is not Outcome.GAP and not trial.cold and read[id_] >= warm
    }


def of_incumbent(
    first: Decision,
    ran: Collection[str],
    held_out: Sequence[Case],
    sampling: Sampling,
    budget: Budget,
) -> list[Case]:
    """The held-out cases on which the incumbent's answer from the first gate stands.

    A FAIL on answers picks runs in which the incumbent did well, which works against a repair.
    A FAIL on cost or latency picks its short answers, and those may be its wrong ones.
    """
    failed = {check.name for check in first.checks if check.verdict is Verdict.FAIL}
    if not failed.isdisjoint(COST_AND_LATENCY):
        return []
    if any(not own.keys().isdisjoint(COST_AND_LATENCY) for own in budget.tags.values()):
        return []
    # Time taken at another moment compares nothing, so enough calls stay new to bound a p95.
    timed = bounds.calls_for_p95(schedule.level(len(held_out), 1, sampling))
    room = max(min(len(held_out), schedule.FEWEST_PAIRS) - timed, 0)
    return [case for case in held_out if case.id in ran and not case.critical][:room]


def of_training(ran: Collection[str], training: Sequence[Case]) -> list[Case]:
    """A critical case must pass on calls that nobody chose."""
    return [case for case in training if case.id in ran and not case.critical]
