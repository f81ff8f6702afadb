"""The gate: intervals and a budget in, a verdict out. tests/test_gate.py is its whole spec."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from itertools import islice
from math import inf, isclose, sqrt

from msgspec.structs import replace

from noworse.core.evidence import (
    AppEvidence,
    Branch,
    Estimate,
    Figures,
    Measure,
    ShadowRulings,
    TimesAlone,
)
from noworse.core.free_text import FreeTextAudit
from noworse.core.guards import UNREVIEWED
from noworse.core.models import ModelFacts
from noworse.core.pareto import pareto_front
from noworse.core.projection import projected, widest_incumbent
from noworse.core.results import CandidateResult
from noworse.core.uncovered import merged
from noworse.core.verdicts import Budget, Check, Decision, Finding, Verdict
from noworse.harness.statistics import app_reasons, audit_reasons, reasons

MIN_CASES = 10
"""Repeats can pin down the score on a handful of cases, but that says nothing of a feature."""

MAX_GAP_SHARE = 0.1
"""Calls may go unanswered because they are hard, so a few are redrawn and many spoil the run."""

RERUN_SHARE = 0.2

SAME_RATIO = 0.01
"""Two price tables whose cost ratios are this close agree on how the models compare."""

SHORT_LIFE_DAYS = 90
"""With no more than this left, a model is not worth moving to, and it is time to move off it."""

TRAINING = "training"
ON_TRAINING = ("accuracy_drop", "unauthorized")
"""Cost and latency are no easier on cases that the optimizer saw, so held-out ones settle them."""

CACHED_STEP_SHARE = 0.25
CACHED_STEP_REPEATS = 0.1
"""A step that many cases take at first, and hardly any on a repeat, is answered from a cache."""

CACHED_PROBES = 6
CACHED_PROBES_OF_A_NEW_STEP = 3
"""So many new inputs must take a step just once. Fewer do, if no real case took it at all."""

LAPSES = 3
LAPSES_AFTER_SAME_REPLIES = 2
"""Cases that leave out a step which they took before show a cache: three if the source names one,
two if the model said nothing new until that step, and one if both hold."""

HELD_UP = 1.4
"""An incumbent that takes this many times as long among other calls has waited for them."""

_REASONS_SHOWN = 5


def refusals(findings: Iterable[Finding], candidate: str | None) -> list[Finding]:
    """The errors that keep a candidate from being called. For None, those that stop them all."""
    return [f for f in findings if f.severity == "error" and f.candidate in (None, candidate)]


def refused(errors: Sequence[Finding]) -> Decision:
    messages = dict.fromkeys(error.message for error in errors[:_REASONS_SHOWN])
    return Decision(Verdict.REFUSED, tuple(messages))


def is_ready(findings: Sequence[Finding], candidates: Sequence[str | None]) -> bool:
    """Whether a migration may start: some candidate, or with none the suite, has no error."""
    return any(not refusals(findings, name) for name in candidates or [None])


def judge(estimate: Estimate, budget: Budget, halted: str | None = None) -> Decision:
    """FAIL if shown outside one limit, PASS if shown inside all, and otherwise INCONCLUSIVE.

    `halted` says why the calls were cut short. The error rate allows for no look at that point.
    """
    halted = halted or unreached(estimate)
    checks = tuple(_checks(estimate, budget))
    failures = [reasons.failed(c, estimate) for c in checks if c.verdict is Verdict.FAIL]
    broken = tuple(failed_guards(estimate, budget))
    failures += reasons.guards_failed(broken, estimate)
    if estimate.critical_failed:
        failures.append(reasons.critical_failed(estimate))
    if failures:
        return Decision(Verdict.FAIL, tuple(filter(None, [*failures, halted])), checks + broken)
    if halted:
        return Decision(Verdict.INCONCLUSIVE, (halted,), checks)
    unsettled = [reasons.unsettled(c, estimate) for c in checks if c.verdict is not Verdict.PASS]
    # Past an obstacle, more calls would settle nothing, so none are asked for.
    doubts = list(obstacles(estimate, budget)) or [*unfinished(estimate), *unsettled]
    if doubts:
        return Decision(Verdict.INCONCLUSIVE, tuple(doubts), checks)
    met = [reasons.inside(check, estimate) for check in checks]
    return Decision(Verdict.PASS, (*met, *reasons.how_many_ran(estimate)), checks)


def unreached(estimate: Estimate) -> str | None:
    """Why a run of an app says nothing of the two models, if it does not."""
    return next(_unreached(estimate.app), None) if estimate.app else None


def _unreached(app: AppEvidence) -> Iterator[str]:
    old, new = app.incumbent, app.candidate
    for side in (old, new):
        if side.ran and not side.own:
            yield app_reasons.never_called(side)
    if app.cached:
        yield app_reasons.cached(app.cached)
    for step in app.repeated:
        common = step.first >= max(MIN_CASES, CACHED_STEP_SHARE * step.cases)
        if common and step.second <= CACHED_STEP_REPEATS * step.first:
            yield app_reasons.cached_step(step)
    for probed in app.probed:
        if probed.once >= (CACHED_PROBES if probed.in_cases else CACHED_PROBES_OF_A_NEW_STEP):
            yield app_reasons.full_cache(probed)
    for lapse in app.lapsed:
        named = app.cache_at and (lapse.same_replies or lapse.cases >= LAPSES)
        if named or lapse.same_replies >= LAPSES_AFTER_SAME_REPLIES:
            yield app_reasons.lapsed(lapse)
    # A step that was on the candidate's model all along must not pass for the one that moved.
    if old.model != new.model and old.model in new.others and new.model in old.others:
        yield app_reasons.unmoved(old, new)
    if old.model != new.model and old.model in new.stand_ins:
        yield app_reasons.fell_back(old, new)


def within(measure: Measure, limit: float) -> Verdict:
    if measure.low is not None and measure.low > tolerated(measure.name, limit):
        return Verdict.FAIL
    if measure.high is not None and measure.high <= limit:
        return Verdict.PASS
    return Verdict.INCONCLUSIVE


def mixed_prices(by_each_table: Sequence[float]) -> list[tuple[int, int]]:
    """Further tables to price the incumbent and the candidate by, given the cost ratio by each.

    A table may be out of date for one model alone, so unless both give one ratio, they mix.
    """
    return [] if isclose(*by_each_table, rel_tol=SAME_RATIO) else [(0, 1), (1, 0)]


def worse_for_candidate(ratios: Iterable[Sequence[float]]) -> list[float]:
    """A cost ratio and its bounds, from those by each pair of prices. A PASS holds under all."""
    return [max(figures) for figures in zip(*ratios, strict=False)]


def tolerated(name: str, limit: float) -> float:
    """The limit on malformed calls is what a pass must rule out, not an allowance."""
    return 0 if name == "malformed_rise" else limit


def failed_guards(estimate: Estimate, budget: Budget) -> Iterator[Check]:
    """A guard can only fail: when its harm is shown to be over the accuracy margin."""
    margin = budget.limits.get("accuracy_drop", inf)
    for m in estimate.guards:
        if guarded(m.tag, budget) and within(m, margin) is Verdict.FAIL:
            where = m.tag, m.part, m.requirement
            yield Check(m.name, Verdict.FAIL, m.value, (m.low, m.high), margin, *where, guard=True)


def guarded(tag: str | None, budget: Budget) -> bool:
    """A tag's own limit on accuracy replaces its guard."""
    return not any(own == tag and "accuracy_drop" in each for own, each in budget.tags.items())


def obstacles(estimate: Estimate, budget: Budget) -> Iterator[str]:
    """What rules out a PASS, however well further repeats go."""
    if not budget.limits:
        yield reasons.NO_LIMITS
    if estimate.unscored:
        yield reasons.unscored(estimate)
    if estimate.cases - estimate.unlabelled + estimate.agreed - estimate.scored_copies < MIN_CASES:
        yield reasons.too_few_cases(estimate, MIN_CASES)
    if estimate.incumbent.accuracy == 0 or estimate.unvouched:
        yield reasons.INCUMBENT_PASSES_NOTHING
    if estimate.critical_shared:
        yield reasons.critical_shared(estimate)
    yield from unreviewed(estimate, budget)
    for side, figures in (("incumbent", estimate.incumbent), ("candidate", estimate.candidate)):
        if figures.errors > MAX_GAP_SHARE * figures.calls:
            yield reasons.too_many_gaps(side, figures)
    if estimate.alone and estimate.alone.ratio > budget.limits.get("p95_ratio", inf):
        yield reasons.shared_queue(estimate.alone)
    if estimate.audit:
        yield from _audit_obstacles(estimate.audit)
        yield from _ungraded(estimate, estimate.audit, budget)
    if estimate.app:
        yield from _app_obstacles(estimate, estimate.app, budget)


def held_up(times: TimesAlone) -> bool:
    return bool(times.incumbent_ms) and times.shared_ms > HELD_UP * times.incumbent_ms


def _app_obstacles(estimate: Estimate, app: AppEvidence, budget: Budget) -> Iterator[str]:
    margin = budget.limits.get("accuracy_drop", inf)
    if app.rulings and ruled_worse(app.rulings, margin):
        told = app_reasons.ruled_worse(app.rulings, app.candidate.name, margin)
        yield f"{told} {app_reasons.AFTER_RULINGS}"
    yield from islice(_taken_over(estimate, app, budget), 1)
    # No probe gets past a cache that goes by an id or by meaning.
    if app.cache_at and app.unexpected:
        yield app_reasons.maybe_cached(app)
    # Cases that queue all take equally long, whatever the model.
    for ratio in app.unqueued:
        limits = budget.tags.get(ratio.tag, {}) if ratio.tag else budget.limits
        if ratio.high and ratio.high > (limit := limits.get(ratio.name, inf)):
            yield app_reasons.queued(ratio, limit)


def _taken_over(estimate: Estimate, app: AppEvidence, budget: Budget) -> Iterator[str]:
    """Each further case that another model took over may be one that the candidate failed."""
    margin = budget.limits.get("accuracy_drop", inf)
    for share in app.taken_over:
        limits = budget.tags.get(share.tag, {}) if share.tag else budget.limits
        limit = limits.get("accuracy_drop", inf)
        if within(share, limit - _allowed_drop(estimate, limit, share.tag)) is Verdict.FAIL:
            yield app_reasons.leaned_on(app, share)
    for harm in app.harmed_tags:
        if guarded(harm.tag, budget) and within(harm, margin) is Verdict.FAIL:
            yield app_reasons.harmed_tag(app, harm)
    if app.critical_taken_over and margin < inf:
        yield app_reasons.critical_taken_over(app)


def _audit_obstacles(audit: FreeTextAudit) -> Iterator[str]:
    if not audit.has_text:
        yield audit_reasons.NO_TEXT
    elif audit.lost > MAX_GAP_SHARE * (audit.lost + audit.pairs):
        yield audit_reasons.too_many_lost(audit)
    elif audit.standard == "people" and not audit.labelled:
        yield audit_reasons.unchecked(audit)


def _ungraded(estimate: Estimate, audit: FreeTextAudit, budget: Budget) -> Iterator[str]:
    """A bad answer may be just what keeps the judge from grading it."""
    margin = budget.limits.get("accuracy_drop", inf)
    if audit.one_sided > (margin - _allowed_drop(estimate, margin)) * (audit.pairs + audit.lost):
        yield audit_reasons.one_sided(audit)


def unreviewed(estimate: Estimate, budget: Budget) -> Iterator[str]:
    """Disagreements that a label could turn into a FAIL: in all, in one part, or on one case."""
    margin = budget.limits.get("accuracy_drop", inf)
    drop, inputs = _allowed_drop(estimate, margin), estimate.compared_inputs
    if estimate.disagreeing_inputs and drop + estimate.disagreeing_inputs / inputs > margin:
        yield reasons.unreviewed(estimate, margin, drop)
        return
    by_tag: dict[str | None, dict[str, float]] = dict(budget.tags.items())
    for share in estimate.unreviewed:
        limit = by_tag.get(share.tag, {}).get("accuracy_drop", margin)
        # A guard must be shown to fail, and a tag's own limit must be shown to hold.
        harm = share if guarded(share.tag, budget) else replace(share, low=share.value)
        if within(harm, limit) is Verdict.FAIL:
            yield reasons.unreviewed_part(estimate, share, limit)
            return
    if estimate.critical_differs and margin < inf:
        yield reasons.critical_unreviewed(estimate)
    elif sampled_harm(estimate, budget) is not Verdict.PASS:
        yield reasons.unreviewed_elsewhere(estimate, margin)


def sampled_harm(estimate: Estimate, budget: Budget) -> Verdict:
    """Cases that did not run may disagree too, so a sample must show their share to be inside."""
    harm = estimate.sample and estimate.sample.harm
    return within(harm, budget.limits.get("accuracy_drop", inf)) if harm else Verdict.PASS


def ruled_worse(rulings: ShadowRulings, margin: float) -> bool:
    """Whether rulings on the calls that differed in a shadow bar a candidate.

    Those that await a ruling count at the rate of loss that is shown, by two standard errors.
    """
    lost, won = rulings.lost, rulings.won
    if not rulings.ruled:
        return False
    shown = max(0.0, lost - won - 2 * sqrt(lost + won)) / rulings.ruled
    return lost - won + rulings.unruled * shown > margin * rulings.cases


def _allowed_drop(estimate: Estimate, margin: float, tag: str | None = None) -> float:
    """What a passing drop has used of the margin, or reviewing half the harm would hide it all."""
    drops = (m for m in estimate.measures if (m.name, m.tag) == ("accuracy_drop", tag))
    return max([0.0, *(m.value for m in drops if m.value and within(m, margin) is Verdict.PASS)])


def unfinished(estimate: Estimate) -> Iterator[str]:
    """What rules out a PASS until more calls are made."""
    if estimate.unrun:
        yield reasons.unrun(estimate)
    if estimate.critical_open:
        yield reasons.critical_open(estimate)
    if estimate.audit and estimate.audit.critical_open:
        yield audit_reasons.critical_unread(estimate.audit)
    for side, (gaps, calls) in estimate.recent_gaps.items():
        if gaps > MAX_GAP_SHARE * calls:
            yield reasons.recent_gaps(side, gaps, calls)


def risk_share(attempt: int) -> float:
    """The first try of a candidate has the stated risk. All reruns together add a fifth to it."""
    return 1.0 if attempt == 1 else RERUN_SHARE / (attempt * (attempt - 1))


def spent_its_risk(result: CandidateResult, budget: Budget) -> bool:
    """Whether luck could have passed it. A run that was cut short or spoilt is no try."""
    spoilt = result.halted or not result.estimate or any(obstacles(result.estimate, budget))
    return result.decision.verdict is Verdict.FAIL or not spoilt


def _checks(estimate: Estimate, budget: Budget) -> Iterator[Check]:
    for tag, limits in [(None, budget.limits), *budget.tags.items()]:
        for name, limit in limits.items():
            measures = [m for m in estimate.measures if (m.name, m.tag) == (name, tag)]
            for m in measures or [Measure(name, None, None, None)]:
                yield Check(name, within(m, limit), m.value, (m.low, m.high), limit, tag, m.part)


def with_training(held_out: Estimate, training: Estimate) -> Estimate:
    """The held-out estimate, with all that the training cases can hold against it."""
    extra = [
        replace(measure, part=TRAINING)
        for measure in training.measures
        if measure.name in ON_TRAINING
    ]
    share = training.disagreeing_inputs / training.compared_inputs
    harm = training.sample and training.sample.harm
    most = harm.high if harm else share
    shares = (Measure(UNREVIEWED, share, most, most), *training.unreviewed)
    return replace(
        held_out,
        disagreements=held_out.disagreements + training.disagreements,
        disagreements_apart=held_out.disagreements_apart + len(training.disagreements),
        differences=merged(held_out.differences + training.differences),
        unreviewed=(*held_out.unreviewed, *(replace(m, part=TRAINING) for m in shares)),
        critical_differs=held_out.critical_differs + training.critical_differs,
        measures=(*held_out.measures, *extra),
        guards=(*held_out.guards, *(replace(m, part=TRAINING) for m in training.guards)),
        cases_run=(held_out.cases_run or 0) + (training.cases_run or 0),
        skipped=held_out.skipped + training.skipped,
        unrun=held_out.unrun + training.unrun,
        unscored=dict(Counter(held_out.unscored) + Counter(training.unscored)),
        critical_failed=held_out.critical_failed + training.critical_failed,
        critical_shared=held_out.critical_shared + training.critical_shared,
        critical_earlier=held_out.critical_earlier + training.critical_earlier,
        critical_open=held_out.critical_open + training.critical_open,
        broke=held_out.broke + training.broke,
        fixed=held_out.fixed + training.fixed,
        flaky=held_out.flaky + training.flaky,
        unauthorized=held_out.unauthorized + training.unauthorized,
        training=Branch(training.cases, training.incumbent, training.candidate),
        in_training=training.listed,
        training_run=training.cases_run,
        app=held_out.app and training.app and _with_training_app(held_out.app, training.app),
    )


def _with_training_app(held_out: AppEvidence, training: AppEvidence) -> AppEvidence:
    return replace(
        held_out,
        leaned_on=training.leaned_on | held_out.leaned_on,
        taken_over=held_out.taken_over + training.taken_over,
        harmed_tags=held_out.harmed_tags + training.harmed_tags,
        critical_taken_over=held_out.critical_taken_over + training.critical_taken_over,
    )


def without_training(held_out: Estimate, cases: int) -> Estimate:
    """Training cases that never ran keep a looser budget from reading this as a PASS."""
    return replace(held_out, unrun=held_out.unrun + cases)


def best(verdicts: Iterable[Verdict]) -> Verdict:
    """A migration's verdict, from those of its candidates."""
    return min(verdicts, key=list(Verdict).index, default=Verdict.REFUSED)


def about_to_go(facts: ModelFacts, today: date) -> bool:
    return facts.shutdown is not None and (facts.shutdown - today).days <= SHORT_LIFE_DAYS


def is_gone(facts: ModelFacts, today: date) -> bool:
    """Such a model is refused, and a PASS that it earned before unlocks nothing."""
    return facts.shutdown is not None and facts.shutdown <= today


def recommend(candidates: Iterable[CandidateResult], today: date) -> str | None:
    """The name of the cheapest that passes and is not about to shut down.

    A tie goes to the more accurate, then the faster.
    """
    passing = (c for c in candidates if c.decision.verdict is Verdict.PASS)
    lasting = [c for c in passing if not about_to_go(c.side.facts, today)]
    demerits = _demerits(lasting)
    return min(demerits, key=demerits.__getitem__, default=None)


def frontier(candidates: Sequence[CandidateResult]) -> list[str]:
    """The names of those that no other beats on cost, accuracy and p95 at once."""
    return pareto_front(_demerits(candidates))


def _demerits(candidates: Sequence[CandidateResult]) -> dict[str, list[float]]:
    """Candidates stop after different cases, so each counts by how it did against the incumbent."""
    baseline = widest_incumbent(c.estimate for c in candidates if c.estimate)
    return {
        c.name: _axes(projected(c.side.figures, c.estimate.incumbent, baseline))
        for c in candidates
        if c.estimate
    }


def _axes(figures: Figures) -> list[float]:
    """Cost, error rate and p95. Lower is better, and an unknown figure is the worst."""
    wrong = None if figures.accuracy is None else -figures.accuracy
    return [inf if x is None else x for x in (figures.cost_per_completed, wrong, figures.p95_ms)]
