"""Whether the counts of a canary call for a rollback. It reads nothing and calls no model."""

from collections import Counter
from collections.abc import Mapping, Sequence

from noworse.harness.rollout.costs import Costs, overrun
from noworse.harness.rollout.flags import Triggers
from noworse.harness.tasks.live_request import ERRORS, MALFORMED

TRIED, SLOW = "candidate", "slow"
SIGNAL = "signal:"

_P95_SHARE = 0.05
_FEWEST_SLOW = 2
"""In each span. With few requests, one slow reply is over 5% of them."""
_WORDS = {
    MALFORMED: "held a faulty call or could not be parsed",
    ERRORS: "failed although the incumbent could answer",
}


def breach(spans: Sequence[Counter[str]], triggers: Triggers) -> str | None:
    """The reason to roll back, if there is one."""
    total, window = sum(spans, Counter[str]()), f"{triggers.window} s"
    for name, limit in triggers.signals.items():
        if (seen := total[SIGNAL + name]) >= limit:
            return (
                f"The app's reports of `{name}` reached {seen} in {window}; the limit is {limit}."
            )
    if (tried := total[TRIED]) < triggers.min_requests:
        return None
    of_all = f"of the candidate's {tried} replies in {window}"
    for name, most in ((MALFORMED, triggers.malformed), (ERRORS, triggers.errors)):
        if total[name] > most * tried:
            return f"{total[name]} {of_all} {_WORDS[name]} (`{name}` allows {most * 100:g}%)."
    if all(span[SLOW] >= _FEWEST_SLOW and span[SLOW] > _P95_SHARE * span[TRIED] for span in spans):
        limit_ms = f"{triggers.p95_ms:,.0f} ms"
        return f"Latency stayed over the p95 of {limit_ms}: {total[SLOW]} {of_all} were slower."
    return None


def cost_breach(
    spans: Sequence[Counter[str]], totals: Mapping[str, float], epoch: int, triggers: Triggers
) -> str | None:
    """The window shows a sudden rise. Rare, expensive replies show only over the whole canary."""
    if triggers.cost_ratio is None:
        return None
    for counts in (sum(spans, Counter[str]()), totals):
        candidate = Costs.read(counts, epoch, "candidate")
        live = (Costs.read(each, epoch, "incumbent") for each in (counts, totals))
        enough = (each for each in live if each.requests >= triggers.min_requests)
        incumbent = next(enough, Costs(*triggers.incumbent_costs))
        reason = overrun(candidate, incumbent, triggers.cost_ratio)
        if reason and candidate.requests >= triggers.min_requests:
            return reason
    return None
