"""What a corpus can settle and how many calls it takes, known before the first call."""

from collections.abc import Iterator, Sequence
from math import ceil, sqrt

import numpy as np

from noworse.core.cases import Case
from noworse.core.evidence import ALL_UP_TO, SHARES, Sampling
from noworse.core.verdicts import Budget, Check, Finding, Verdict
from noworse.harness.gate import MIN_CASES
from noworse.harness.statistics import bounds, schedule
from noworse.harness.statistics.bounds import Level
from noworse.harness.statistics.inputs import Inputs
from noworse.harness.statistics.observations import labels_of
from noworse.harness.statistics.sample_plan import SamplePlan
from noworse.harness.statistics.schedule import FEWEST_PAIRS
from noworse.harness.statistics.strata import Requirements, Strata, stratified

_SPARE = 2
"""Times the calls that a flawless model needs: room for a few slips, and for a repair's gate."""
_BAD_LUCK = 1.3
"""Standard errors, which one run in ten exceeds."""
_USUAL_FAILURES = 0.15


def underpowered(
    cases: Sequence[Case],
    labelled: Sequence[bool],
    sampling: Sampling,
    budget: Budget,
    candidates: int = 1,
) -> list[Finding]:
    """The limits that not even a candidate with the incumbent's every answer could pass."""
    labels = labels_of(cases, labelled)
    count, enough = labels.inputs.at(labels.given).count, labels.inputs.count >= MIN_CASES
    if count < MIN_CASES and not (labels.pooled and enough):
        kind = "labelled cases" + " with different inputs" * (count < sum(labelled))
        problem = f"A pass needs at least {MIN_CASES} {kind}, and the corpus has {count}."
        review = ", or run `noworse harvest` and `noworse review`" * enough
        return [_warning(problem, f"Label or add {MIN_CASES - count} or more{review}.")]
    level = schedule.level(len(cases), candidates, sampling)
    return [
        _too_few(name, limit, tag, size, sampling, candidates, own)
        for name, limit, tag, size in _limits(cases, labelled, budget, sampling)
        for own in [schedule.on_cases(level, size, sampling)]
        if not size or size * _most_rounds(sampling) < _calls_needed(name, limit, own)
    ]


def planned_calls(
    cases: Sequence[Case],
    labelled: Sequence[bool],
    sampling: Sampling,
    budget: Budget,
    candidates: int = 1,
    *,
    incumbent: bool = False,
    requirements: Requirements = (),
) -> tuple[int, int, int]:
    """Calls for one side: the fewest that can pass, a likely number, and the most but for gaps."""
    if sampling.exhaustive:
        return (len(cases) * sampling.repeats,) * 3
    level = schedule.level(len(cases), candidates, sampling)
    if schedule.is_sampled(len(cases), sampling):
        _, strata = stratified(cases, labelled, sampling, requirements, seed="")
        flawless = _sampled_calls(strata, budget, level, incumbent=incumbent, flawless=True)
        likely = _sampled_calls(strata, budget, level, incumbent=incumbent, flawless=False)
        return flawless, likely, len(cases) * sampling.max_repeats
    needs = (
        _calls_needed(name, limit, level) / size
        for name, limit, _, size in _limits(cases, labelled, budget, sampling)
        if size
    )
    fewest = min(max([1.0, *needs]), _most_rounds(sampling))
    critical = sum(case.critical for case in cases)

    def calls(rounds: float) -> int:
        rounds = min(rounds, sampling.max_repeats)
        return ceil((len(cases) - critical) * rounds + critical * max(rounds, sampling.repeats))

    return calls(fewest), calls(1.5 * ceil(fewest)), calls(sampling.max_repeats)


def _sampled_calls(
    strata: Strata, budget: Budget, level: Level, *, incumbent: bool, flawless: bool
) -> int:
    """A real model differs from the incumbent now and then, so it takes more pairs."""
    plan = SamplePlan(strata)
    while len(plan.sample(strata.everything)) < (FEWEST_PAIRS if flawless else ALL_UP_TO):
        plan.advance([strata.everything])
    plan.cover(budget)
    for tag, limits in budget.by_tag.items():
        for name, limit in limits.items():
            check = Check(name, Verdict.INCONCLUSIVE, None, (None, None), limit, tag)
            scope = np.flatnonzero(strata.columns.concerned([check]))
            while len(scope) and plan.rounds(scope) < _most_rounds(strata.columns.sampling):
                needed = _calls_needed(name, limit, plan.level(scope, level))
                if plan.rounds(scope) * len(scope) >= needed * (1 if flawless else _SPARE):
                    break
                plan.advance([scope])
    planned = plan.planned()
    alone = int((plan.drawn() & (planned == 0)).sum())
    followed = 0 if flawless else ceil(_USUAL_FAILURES * alone)
    return int(planned.sum()) + (followed if incumbent else alone)


def repeats_to_pass(
    cases: Sequence[Case],
    labelled: Sequence[bool],
    sampling: Sampling,
    budget: Budget,
    candidates: int,
    noise: float = 0.0,
) -> int:
    """How often to run each case, so that an equal model is very likely to pass.

    `noise` is the variance of a case's result from run to run, on average.
    """
    level = schedule.level(len(cases), candidates, sampling)
    # A model has noise of its own, and must stay inside the limit on an unlucky day too.
    spread = (level.to_pass + _BAD_LUCK) * sqrt(2 * noise)
    rounds = [
        (
            _SPARE * _calls_needed(name, limit, level)
            + (name == "accuracy_drop") * (spread / limit) ** 2
        )
        / size
        for name, limit, _, size in _limits(cases, labelled, budget, sampling)
        if size and limit > 0
    ]
    return max(sampling.repeats, min(ceil(max(rounds, default=1)), sampling.max_repeats))


def _limits(
    cases: Sequence[Case], labelled: Sequence[bool], budget: Budget, sampling: Sampling
) -> Iterator[tuple[str, float, str | None, int]]:
    """Each limit with its tag, and the number of cases that measure it."""
    labels = labels_of(cases, labelled)
    for tag, limits in budget.by_tag.items():
        own = np.array([not tag or tag in case.tags for case in cases], np.bool_)
        every, picked = labels.inputs.at(own), labels.inputs.at(own & labels.picked)
        # Of the two checks on a pooled drop, that on the hand-picked cases has the fewer.
        measuring = every if labels.pooled and picked.count < MIN_CASES else picked
        for name, limit in limits.items():
            yield (
                name,
                limit,
                tag,
                _worth(measuring if name == "accuracy_drop" else every, sampling),
            )


def _worth(inputs: Inputs, sampling: Sampling) -> int:
    """In cases. A repeated input is run more often, and tells no more of the traffic."""
    if sampling.claim == "traffic" or inputs.count == inputs.cases:
        return inputs.count
    return round(bounds.effective_calls(inputs.runs(np.ones(inputs.cases))))


def _most_rounds(sampling: Sampling) -> int:
    """The rounds that add to the sample size. Under the traffic claim only cases do."""
    if sampling.claim == "traffic":
        return 1
    return sampling.repeats if sampling.exhaustive else sampling.max_repeats


def _calls_needed(name: str, limit: float, level: Level) -> float:
    if name in SHARES:
        return bounds.unseen_flips(level) / limit if limit > 0 else float("inf")
    return bounds.calls_for_p95(level) if name.startswith("p95") else 1


def _too_few(
    name: str,
    limit: float,
    tag: str | None,
    size: int,
    sampling: Sampling,
    candidates: int,
    level: Level,
) -> Finding:
    subject = f"`{name}: {limit:g}`" + (f" for the tag `{tag}`" if tag else "")
    if not size:
        return _warning(f"No case measures {subject}.", "Add cases, or remove the limit.")
    rounds = _most_rounds(sampling)
    fixes = []
    if limit > 0:
        calls = _calls_needed(name, limit, level)
        fixes.append(f"use {ceil(calls / rounds):,} cases or more")
        if sampling.claim == "corpus":
            fixes.append(f"raise `{'repeats' if sampling.exhaustive else 'max_repeats'}`")
    if name in SHARES:
        smallest = ceil(1000 * bounds.unseen_flips(level) / (size * rounds)) / 1000
        fixes.append(f"set the limit to {smallest:g}, the smallest that these cases can settle")
    if limit > 0 and candidates > 1:
        fixes.append(f"try fewer candidates at once, since the {candidates} share the error rate")
    times = "once" if rounds == 1 else f"{rounds} times"
    basis = "as a sample of traffic" if sampling.claim == "traffic" else f"run {times}"
    return _warning(
        f"With {size:,} cases {basis}, an equal model cannot be shown to meet {subject}.",
        f"To let it pass, {', or '.join(fixes or ['raise the limit'])}.",
    )


def _warning(message: str, fix: str) -> Finding:
    return Finding(code="underpowered", severity="warning", message=message, fix=fix)
