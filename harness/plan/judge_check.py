"""What is known of `judge:` before any call: whether it can work, and how many pairs it takes."""

import re
from collections.abc import Iterator, Sequence
from math import ceil, log

from noworse.core.evidence import Sampling
from noworse.core.verdicts import Finding, Severity
from noworse.harness.plan.plans import Plan
from noworse.harness.statistics.pair_stream import MOST_PAIRS, Terms
from noworse.harness.tasks.interface import CallableModel

_DATED = re.compile(r"[-@](\d{8}|\d{4}-\d\d-\d\d|latest)$")


def audit_terms(plan: Plan, sampling: Sampling, candidates: int, share: float = 1.0) -> Terms:
    risk = (1 - sampling.confidence) * share / max(candidates, 1)
    # Labels and assertions can fail a candidate before any pair is drawn.
    has_rules = bool(plan.shared_rules.assertions) or any(map(plan.scorer.labelled, plan.cases))
    return Terms(plan.budget, risk, 1 + has_rules)


def most_pairs(cases: int, sampling: Sampling) -> int:
    return min(MOST_PAIRS, cases * (sampling.max_repeats if sampling.claim == "corpus" else 1))


def planned_pairs(plan: Plan, candidates: int) -> tuple[int, int, int]:
    """For each candidate: the fewest that can pass, a likely number, and the most."""
    assert plan.spec.judge
    terms, judge = audit_terms(plan, plan.sampling, candidates), plan.spec.judge
    most, chance = most_pairs(len(plan.cases), plan.sampling), judge.chance(len(plan.cases))
    picks = max(terms.picks(tag) / _share(plan, tag) for tag in terms.limits)
    likely = picks / chance if judge.standard == "people" else picks / 2
    return min(most, _fewest(plan, terms, chance)), min(most, ceil(likely)), most


def _share(plan: Plan, tag: str | None) -> float:
    return sum(tag in (None, *case.tags) for case in plan.cases) / len(plan.cases)


def _fewest(plan: Plan, terms: Terms, chance: float) -> int:
    """Even if no pair differs: a fault that nobody has seen must be ruled out."""
    margin = min(limit * _share(plan, tag) for tag, limit in terms.limits.items())
    return ceil(-log(terms.risk) / (0.9 * margin * chance)) if margin else MOST_PAIRS + 1


def judge_findings(plan: Plan) -> Iterator[Finding]:
    if not (plan.spec.judge and plan.judged_text):
        if case := next((case for case in plan.cases if case.rubric), None):
            problem = f"Case `{case.id}` has a `rubric`, and nothing judges free text here."
            yield _finding(plan, "no_judge", "error", problem, "Add `judge:` to the migration.")
        return
    if not plan.judged_text.possible:
        problem = "The result holds no free text for `judge` to read."
        yield _finding(plan, "no_free_text", "error", problem, "Name `fields`, or remove `judge`.")
    yield from _too_few(plan)
    if plan.spec.judge.standard == "judge":
        problem = "With `audit: 0` the judge decides alone. If it is biased, so is the verdict."
        yield _finding(plan, "judge_decides", "note", problem, "Remove it to let people decide.")
    if judge := plan.judge_model:
        yield from _contestants(plan, judge, (plan.incumbent, *plan.candidates))


def _too_few(plan: Plan) -> Iterator[Finding]:
    assert plan.spec.judge
    terms = audit_terms(plan, plan.sampling, len(plan.candidates))
    needed = _fewest(plan, terms, plan.spec.judge.chance(len(plan.cases)))
    if needed > (most := most_pairs(len(plan.cases), plan.sampling)):
        repeats = " or `max_repeats`" * (plan.sampling.claim == "corpus")
        yield _finding(
            plan,
            "underpowered",
            "warning",
            f"A pass on free text takes at least {needed:,} pairs of answers, and these cases "
            f"give {most:,}.",
            f"Add cases, or raise `accuracy_drop` or `judge.audit`{repeats}.",
        )


def _contestants(
    plan: Plan, judge: CallableModel, sides: Sequence[CallableModel]
) -> Iterator[Finding]:
    assert plan.spec.judge
    if plan.spec.judge.allow_contestant:
        return
    for side in sides:
        whose = None if side is plan.incumbent else side.name
        if bare_id(side.bundle.model) == bare_id(judge.bundle.model):
            problem = f"The judge is the model of {side.name}, and models favour their own answers."
            fix = "Choose another judge, or set `allow_contestant: true`."
            yield _finding(plan, "judge_is_contestant", "error", problem, fix, whose)
        elif _family(side) == _family(judge):
            problem = f"The judge has the same maker as {side.name}, and may favour its style."
            fix = "A judge from a third maker is less likely to."
            yield _finding(plan, "judge_shares_maker", "warning", problem, fix, whose)


def bare_id(model: str) -> str:
    """Without the gateway that serves it, or its date."""
    return _DATED.sub("", model.lower().rpartition("/")[2])


def _family(model: CallableModel) -> str:
    name = re.sub(r"^o\d.*|^chatgpt.*", "gpt", bare_id(model.bundle.model))
    return name.split("-")[0].rstrip("0123456789.")


def _finding(
    plan: Plan, code: str, severity: Severity, message: str, fix: str, whose: str | None = None
) -> Finding:
    where = plan.workspace.where("migrations", plan.name, "judge")
    return Finding(
        code=code, severity=severity, message=message, fix=fix, candidate=whose, where=where
    )
