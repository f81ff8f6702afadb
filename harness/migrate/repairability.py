"""Whether a prompt could fix a failure, and whether a gate could then show it. Costs no call."""

from collections.abc import Sequence
from statistics import fmean, median

from noworse.core.evidence import COST_AND_LATENCY, Sampling
from noworse.core.formatting import count, usd
from noworse.core.results import CandidateResult
from noworse.core.trials import Outcome, Usage
from noworse.core.verdicts import Verdict
from noworse.harness.plan.plans import Plan
from noworse.harness.providers.adaptations import as_params
from noworse.harness.providers.token_limits import more_room
from noworse.harness.statistics.power import planned_calls, underpowered
from noworse.optimizer.problem import ScoredTrial
from noworse.optimizer.split import TRAINING_SHARE, Split

FEWEST_TRAINING = 4

_MOSTLY = 2 / 3
_CHARS_PER_TOKEN = 3
"""On the low side, so that what a shorter prompt could save is overstated, not missed."""
_WORDIER = 1.25


def beyond_a_prompt(
    plan: Plan, result: CandidateResult, old: Sequence[ScoredTrial], new: Sequence[ScoredTrial]
) -> str | None:
    """`old` and `new` are the incumbent's and the candidate's answers in the first gate."""
    if result.halted:
        return "its calls were stopped, which no prompt can fix"
    if result.audit and not plan.judge_model:
        return "it needs a judge's reasons to repair free text. Name one in `judge.model`"
    failed = [scored for scored in new if scored.observation.passed is False]
    # A reply that is cut off at twice the incumbent's length rambles, which a prompt can fix.
    roomy = 2 * median(map(_length, old)) if old else 0
    cut_off = sum(r.trial.outcome is Outcome.TRUNCATED and _length(r) <= roomy for r in failed)
    if cut_off > _MOSTLY * len(failed):
        return (
            f"{cut_off} of its {count(len(failed), 'failed call')} ran into the token cap. "
            f"Give it {as_params(more_room(result.side.bundle.params, result.side.facts.context))}"
        )
    if (floor := _cheapest_ratio(result, old, new)) > plan.budget.limits.get("cost_ratio", floor):
        return (
            f"with no instructions and answers half as long it would still cost {floor:.2f} times "
            "what the incumbent does. Choose a cheaper model, or raise `cost_ratio`"
        )
    if _only_slow(result) and _usage(new).output <= _WORDIER * _usage(old).output:
        return "it fails on latency alone and writes no more than the incumbent: the model is slow"
    return None


def too_small(plan: Plan, parts: Split, sampling: Sampling) -> str | None:
    labelled = [plan.trial_scorer.counts(case) for case in parts.held_out]
    for finding in underpowered(parts.held_out, labelled, sampling, plan.budget):
        return (
            f"the held-out part, {count(len(labelled), 'case')}, is too small to judge a repair. "
            f"{finding.message.replace('the corpus', 'it')} {finding.fix} "
            f"About {1 - TRAINING_SHARE:.0%} of new cases are held out"
        )
    if len(parts.training) < FEWEST_TRAINING:
        return (
            f"the training part has {count(len(parts.training), 'case')}, and a search needs "
            f"{FEWEST_TRAINING}. Add labelled cases that are not near-duplicates"
        )
    return None


def too_expensive(
    plan: Plan, result: CandidateResult, parts: Split, sampling: Sampling, left: float
) -> str | None:
    """`left` is what the spend cap still allows."""
    labelled = [plan.trial_scorer.counts(case) for case in parts.held_out]
    calls = planned_calls(parts.held_out, labelled, sampling, plan.budget, incumbent=True)[0]
    each = result.estimate and result.estimate.incumbent.cost_per_call
    if plan.fully_pinned or not each or calls * each <= left:
        return None
    return (
        f"judging a repair would take over {usd(calls * each)}, and `max_spend` leaves "
        f"{usd(max(left, 0))}. Raise it and run again"
    )


def short_of_accuracy(result: CandidateResult) -> bool:
    """Whether a repair missed on its answers, which is all that a further search can improve."""
    missed = {check.name for check in result.decision.checks if check.verdict is not Verdict.PASS}
    critical = result.estimate and result.estimate.critical_failed
    if result.halted or result.awaits_review:
        return False
    return bool(critical or missed.difference(COST_AND_LATENCY))


def _only_slow(result: CandidateResult) -> bool:
    failed = [check.name for check in result.decision.checks if check.verdict is Verdict.FAIL]
    critical = result.estimate and result.estimate.critical_failed
    return not critical and all(name.startswith("p95") for name in failed)


def _cheapest_ratio(
    result: CandidateResult, old: Sequence[ScoredTrial], new: Sequence[ScoredTrial]
) -> float:
    price = result.side.facts.price
    per_completed = result.estimate and result.estimate.incumbent.cost_per_completed
    if not (price and per_completed and new):
        return 0.0
    usage, turns = _usage(new), fmean(len(scored.trial.turns) for scored in new)
    saved = round(turns * len(result.side.bundle.prompt) / _CHARS_PER_TOKEN)
    least = Usage(
        input=max(0, usage.input - saved),
        cached=max(0, usage.cached - saved),
        output=min(usage.output, _usage(old).output) // 2,
    )
    return price.cost(least) / per_completed


def _length(scored: ScoredTrial) -> int:
    return sum(len(turn.text) + len(str(turn.calls)) for turn in scored.trial.turns)


def _usage(trials: Sequence[ScoredTrial]) -> Usage:
    """Of the mean call."""
    every, calls = [each for scored in trials for each in scored.usages], len(trials) or 1
    return Usage(
        input=sum(usage.prompt - usage.cached for usage in every) // calls,
        cached=sum(usage.cached for usage in every) // calls,
        output=sum(usage.output for usage in every) // calls,
    )
