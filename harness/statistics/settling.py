"""What would settle an open check, and what that would cost. Nothing here decides anything."""

from math import ceil, inf

from noworse.core.evidence import ALL_UP_TO, SHARES, Estimate, RepeatLimits
from noworse.core.formatting import count
from noworse.core.verdicts import Check

TOO_NEAR = "It is too near the limit for more calls to settle it."
FAR = 1000
"""Past this many times the evidence in hand, a forecast would be a guess."""


def what_would_settle(check: Check, value: float, estimate: Estimate) -> str:
    branch = None if check.tag is None else estimate.tags.get(check.tag)
    pooled = check.name == "accuracy_drop" and estimate.agreed and not check.part
    if pooled and estimate.disagreements:
        unsure = count(len(estimate.disagreements), "disagreement")
        return f"Settle {unsure} with `noworse review`: until then, each may go either way."
    unlabelled = estimate.unlabelled if check.name == "accuracy_drop" and not pooled else 0
    cases = max(branch.cases if branch else estimate.cases - unlabelled, 1)
    # Only a run that was cut short, or judged anew, leaves a check open with cases to spare.
    ran = branch.incumbent.cases if branch else estimate.sample and estimate.sample.cases
    if estimate.sample and cases > max(ALL_UP_TO, ran or 0):
        return "Only a sample of its cases has run. `noworse migrate` with this limit runs more."
    rounds = (branch.candidate.calls / cases if branch else estimate.rounds) or 1
    traffic = estimate.claim == "traffic"
    growth = _growth(check, value, estimate, cases if traffic else cases * rounds)
    if check.name.startswith("p95") and check.interval[1] is None and growth <= 1:
        return (
            "Too few calls were timed: cold starts and repeats that a prompt cache served have "
            f"no time. Add cases until there are over {estimate.calls_for_p95}."
        )
    if growth > FAR:
        return f"{TOO_NEAR} Choose another limit."
    if traffic:
        more = max(1, ceil((growth - 1) * cases))
        return f"About {count(more, 'more case')} would settle it ({bill(more, estimate)})."
    more = max(1, ceil((growth - 1) * rounds))
    how = _to_repeat(ceil(rounds) + more, estimate.repeat_limits)
    return (
        f"About {count(more, 'more repeat')} of each case would settle it "
        f"({bill(more * cases, estimate)}){how}."
    )


def _to_repeat(runs: int, limits: RepeatLimits | None) -> str:
    """The end of a sentence: what to change so that each case runs so often."""
    pin = f"`noworse pin --repeats {runs}`"
    is_short = limits is not None and limits.pinned is not None and limits.pinned < runs
    if limits and limits.exhaustive:
        setting = f", with `repeats` at {runs} or more"
    elif limits is None or limits.most < runs:
        setting = f", with `max_repeats` at {runs} or more"
    elif is_short:
        setting = ""
    else:
        # The gate stopped short of `max_repeats`, and would do so again on the same calls.
        setting = f". To run them, set `repeats: {runs}` and add `--exhaustive`"
    return setting + f". The pin holds too few, so first run {pin}" * is_short


def _growth(check: Check, value: float, estimate: Estimate, sample: float) -> float:
    """By what factor the sample must grow to settle a check, were its figure to stay put."""
    low, high = check.interval
    if high is None and check.name.startswith("p95"):
        return estimate.calls_for_p95 / sample
    bound, room = high if value <= check.limit else low, abs(check.limit - value)
    if room < 1e-9:
        return inf
    reach = abs(value if bound is None else bound - value)
    # The room left for unseen flips shrinks with the sample, and the rest with its square root.
    unseen = 0.0 if check.name not in SHARES else min(reach, estimate.unseen_flips / sample)
    return (reach * (reach - unseen) + room * unseen) / room**2


def bill(pairs: int, estimate: Estimate) -> str:
    calls = count(2 * pairs, "call")
    incumbent, candidate = estimate.incumbent.cost_per_call, estimate.candidate.cost_per_call
    if incumbent is None or candidate is None:
        return calls
    usd = pairs * (incumbent + candidate)
    return f"{calls}, under $0.01" if usd < 0.01 else f"{calls}, about ${usd:,.2f}"
