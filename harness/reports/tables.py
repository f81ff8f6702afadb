"""The tables that every format shares, as rows of finished text."""

from collections.abc import Iterable, Iterator, Sequence
from math import isclose
from typing import NamedTuple

from noworse.core.evidence import HELD_OUT, LATENCY_FLOOR_MS, Figures, UnauthorizedCall
from noworse.core.formatting import UNKNOWN, duration, literal, one_line, percent, percents, usd
from noworse.core.models import Price
from noworse.core.results import AppStep, CandidateResult, MigrationResult, Side
from noworse.core.verdicts import Check
from noworse.harness.reports import facts, pairing, sentences, units
from noworse.harness.reports.pairing import Group, Pairing

Row = tuple[str, ...]
"""A cell may be a `Verdict`, which each format draws in its own way."""

FIGURES = ("Accuracy", "Cost per completed", "p50", "p95", "Calls")


class Table(NamedTuple):
    header: Row
    rows: Sequence[Row]
    words: int = 1
    """How many columns hold words. The rest hold figures, and align to the right."""
    left_out: int = 0
    title: str = ""

    def first(self, limit: int) -> "Table":
        return self._replace(rows=self.rows[:limit], left_out=max(0, len(self.rows) - limit))


def models(migration: MigrationResult) -> list[Table]:
    """One for each set of cases, with the incumbent on those very cases. The leader's is first."""
    name, header = migration.incumbent.bundle.name, ("Model", "Verdict", *FIGURES)
    ranked = sentences.ranked(migration)
    found = [
        Table(header, _group(name, group), words=2, title=f"On {group.basis}")
        for group in pairing.groups(ranked)
    ]
    trained = [_training(name, each, own) for each in ranked if (own := pairing.on_training(each))]
    uncalled = [(c.name, c.decision.verdict, *figures(Figures())) for c in ranked if not c.estimate]
    return found + trained + [Table(header, uncalled, words=2, title="Not called")] * bool(uncalled)


def _group(incumbent: str, group: Group) -> list[Row]:
    old, *new = percents(
        group.pairing.old.accuracy, *(own.new.accuracy for _, own in group.members)
    )
    rows = [
        (each.name, each.decision.verdict, *figures(own.new, accuracy))
        for (each, own), accuracy in zip(group.members, new, strict=True)
    ]
    return [(incumbent, "incumbent", *figures(group.pairing.old, old)), *rows]


def _training(incumbent: str, repair: CandidateResult, own: Pairing) -> Table:
    """Cost and latency are not judged there, and the calls were not made side by side."""
    bound = pairing.best_accuracy_on_training(repair)
    old, new = percents(own.old.accuracy if bound is None else bound, own.new.accuracy)
    rows = [
        (incumbent, "incumbent", "at most " * (bound is not None) + old, f"{own.old.calls:,}"),
        (repair.name, repair.decision.verdict, new, f"{own.new.calls:,}"),
    ]
    header = ("Model", "Verdict", _scored(repair), "Calls")
    return Table(header, rows, words=2, title=f"On {own.basis}")


def _scored(candidate: CandidateResult) -> str:
    """Free text is not read on the training cases, and its labels are too few to split by tag."""
    return "Assertions met" if candidate.audit else "Accuracy"


def footnotes(candidates: Sequence[CandidateResult]) -> Iterator[str]:
    """Wherever a reason's figure is not simply one row of `models` set against another."""
    estimates = [each.estimate for each in candidates if each.estimate]
    if len(pairing.groups(candidates)) > 1:
        yield (
            "The candidates ran different cases or repeats, so each table has the incumbent on "
            "the same ones. That is why its p95 and other figures can differ between tables. "
            "Compare figures only within a table."
        )
    if any(map(pairing.is_uneven, candidates)):
        yield (
            "These are estimates for the whole corpus. Beyond the random sample, the incumbent ran "
            "only where a check needed it, such as on the cases that the candidate failed."
        )
    if any(each.audit for each in estimates):
        yield "Cost per completed case does not count whether the free text was acceptable."
    elif estimates:
        yield "A completed case is one that passed, so wrong answers raise its cost."
    audits = (each.audit for each in estimates if each.candidate.accuracy is not None)
    if standards := {audit.standard for audit in audits if audit}:
        readers = "people" if "people" in standards else "the judge"
        yield f"Accuracy is estimated from the pairs of answers that {readers} read."
    if any(map(pairing.is_pooled, estimates)):
        yield (
            "Accuracy is that of the hand-picked cases. The drop on all cases also counts the "
            "reviewed ones, and those on which the models agree."
        )
    if any(len({f"{ratio or 0:.2f}" for ratio in each.cost_ratios}) > 1 for each in estimates):
        yield "The price tables disagree. A cost is the higher one, and a ratio is the worst."
    if any(_is_bound_only(each) for each in candidates):
        yield (
            "On the training cases the incumbent ran only where it could beat the repair, "
            "so the drop there is the most that it can be."
        )
    yield from dict.fromkeys(note for each in candidates for note in _latency_notes(each))


def _is_bound_only(candidate: CandidateResult) -> bool:
    own = pairing.on_training(candidate)
    return own is not None and own.old.accuracy is None and own.new.accuracy is not None


def _latency_notes(candidate: CandidateResult) -> Iterator[str]:
    if not ((own := pairing.paired(candidate)) and own.old.p95_ms and own.new.p95_ms):
        return
    old, new = (max(ms, LATENCY_FLOOR_MS) for ms in (own.old.p95_ms, own.new.p95_ms))
    if min(old, new) == LATENCY_FLOOR_MS:
        yield f"In a ratio, a p95 under {LATENCY_FLOOR_MS:g} ms counts as {LATENCY_FLOOR_MS:g} ms."
    whole = (check for check in candidate.decision.checks if not (check.tag or check.part))
    values = {check.name: check.value for check in whole}
    if not isclose(values.get("p95_ratio") or new / old, new / old):
        yield "The p95 ratio is from the calls that the two models made side by side."
    if not isclose(values.get("p95_ms") or own.new.p95_ms, own.new.p95_ms):
        yield "The limit `p95_ms` also counts calls in which both models stalled at once."


def figures(totals: Figures, accuracy: str = "") -> Row:
    """`accuracy` is as it was rounded beside another's."""
    if not totals.calls:
        return ("–", "–", "–", "–", "0")
    return (
        accuracy or percent(totals.accuracy),
        usd(totals.cost_per_completed),
        duration(totals.p50_ms),
        duration(totals.p95_ms),
        f"{totals.calls:,}",
    )


def checks(candidate: CandidateResult) -> Table:
    rows = [_check(check) for check in candidate.decision.checks]
    title = f"On the {HELD_OUT} cases, unless marked" * bool(candidate.repaired_from)
    return Table(("Check", "Verdict", "Measured", "Interval", "Limit"), rows, words=2, title=title)


def _check(check: Check) -> Row:
    return (
        units.label(check),
        check.verdict,
        units.amount(check.name, check.value),
        units.interval(check.name, *check.interval),
        units.amount(check.name, check.limit),
    )


def _on(candidate: CandidateResult, subject: str) -> str:
    own = pairing.paired(candidate)
    return f"{subject}, on {own.basis}" if own else subject


def tags(candidate: CandidateResult) -> Table:
    """Incumbent → candidate on each tag, the largest loss of accuracy first."""
    ordered = sorted(pairing.by_tag(candidate).items(), key=lambda item: (-item[1].loss, item[0]))
    rows = [_tag(tag, own) for tag, own in ordered]
    header = ("Tag", "Cases", _scored(candidate), "p95")
    return Table(header, rows, title=_on(candidate, "By tag"))


def _tag(tag: str, own: Pairing) -> Row:
    cases = f"{own.cases:,}" + f" of {own.out_of:,}" * (own.cases < own.out_of)
    if not own.cases:
        return (tag, cases, "–", "–")
    return (
        tag,
        cases,
        " → ".join(percents(own.old.accuracy, own.new.accuracy)),
        f"{duration(own.old.p95_ms)} → {duration(own.new.p95_ms)}",
    )


def requirements(candidate: CandidateResult, migration: MigrationResult) -> Table:
    """The largest loss first. As failures, since many names are faults, such as `missing_call`."""
    shares = pairing.requirement_shares(candidate, migration)
    ordered = sorted(shares, key=lambda name: (shares[name][1] - shares[name][0], name))
    rows = [(name or "the result", *percents(*(1 - s for s in shares[name]))) for name in ordered]
    header, title = ("Failed on", "Incumbent", "Candidate"), "Failure rates by cause"
    if pairing.is_uneven(candidate):
        return Table(header, rows, title=f"{title}, estimated from the cases that both models ran")
    return Table(header, rows, title=_on(candidate, title))


def steps(candidate: CandidateResult, migration: MigrationResult) -> Table:
    """Incumbent → candidate at each place in an app that calls a model, for the mean case."""
    sides = (candidate.incumbent or migration.incumbent, candidate.side)
    old, new = ({(s.name, s.other_model): s for s in side.steps} for side in sides)
    rows = [
        (
            (key[0] or "(no system prompt)") + f" (stays on {key[1]})" * bool(key[1]),
            *map(" → ".join, zip(_step(old.get(key)), _step(new.get(key)), strict=True)),
        )
        for key in old | new
    ]
    header = ("Step", "Calls", "Cost", "p50", "Unusable")
    apart = ", each model on the cases that it ran" * pairing.is_uneven(candidate)
    return Table(header, rows, title=f"The app's steps, for an average case{apart}")


def _step(step: AppStep | None) -> Row:
    if step is None:
        return ("0", "–", "–", "–")
    return (f"{step.calls:.3g}", usd(step.cost), duration(step.p50_ms), f"{step.unusable:,}")


def highlights(candidate: CandidateResult, migration: MigrationResult, limit: int) -> list[Table]:
    """The checks, then the worst few tags, requirements and cases."""
    met = requirements(candidate, migration)
    moved = met._replace(rows=[(name, old, new) for name, old, new in met.rows if old != new])
    by_step = [steps(candidate, migration)] if len(candidate.side.steps) > 1 else []
    every = tags(candidate), moved, *by_step, broken(candidate), suspects(candidate, 200)
    worst = (table.first(limit) for table in every)
    return [table for table in (checks(candidate), *worst) if table.rows]


def unauthorized(candidate: CandidateResult) -> Table:
    calls = candidate.estimate.unauthorized if candidate.estimate else ()
    cases = (_case(candidate, each.case) for each in calls)
    return _unauthorized(f"Unauthorized calls by {candidate.name}", cases, calls)


def unauthorized_by_incumbent(migration: MigrationResult) -> Table:
    calls, name = migration.incumbent.unauthorized, migration.incumbent.bundle.name
    title = f"Unauthorized calls by the incumbent, {name}, which you use today"
    return _unauthorized(title, (each.case for each in calls), calls)


def _unauthorized(title: str, cases: Iterable[str], calls: Sequence[UnauthorizedCall]) -> Table:
    rows = [
        (
            case,
            one_line(each.call, 200),
            each.rule
            + f", {each.times} times" * (each.times > 1)
            + ", in an earlier run" * each.earlier,
            one_line(_trace(each), 400),
        )
        for case, each in zip(cases, calls, strict=True)
    ]
    return Table(("Case", "Call", "Fault", "Trace, by turn"), rows, words=4, title=title)


def _trace(call: UnauthorizedCall) -> str:
    """Up to the turn at fault, of which a long trace keeps the end."""
    turns = [f"{n}. {' + '.join(tools)}" for n, tools in enumerate(call.trace[: call.turn], 1)]
    return " → ".join(turns[-8:])


def _case(candidate: CandidateResult, case: str) -> str:
    trained = candidate.estimate and case in candidate.estimate.in_training
    return f"{case} ({facts.part_of(candidate, True)})" if trained else case


def broken(candidate: CandidateResult) -> Table:
    """Why each broken case failed, critical ones first."""
    kinds = ("unauthorized", "critical", "broke")
    changes = [each for each in candidate.changes if each.kind in kinds]
    changes.sort(key=lambda change: not change.critical)
    rows = [
        (_case(candidate, each.case), one_line(sentences.failure(each.candidate), 200))
        for each in changes
    ]
    return Table(("Case", "What failed"), rows, words=2)


def suspects(candidate: CandidateResult, length: int = 1000) -> Table:
    """The answers that the judge rejected, where it accepted the incumbent's."""
    found = candidate.audit.judge.suspects if candidate.audit and candidate.audit.judge else ()
    rows = [(s.case, one_line(s.answer, length), one_line(s.reason, length)) for s in found]
    return Table(("Case", "Suspect answer", "The judge's reason"), rows, words=3)


def prices(migration: MigrationResult) -> Table:
    """USD per million tokens."""
    sides = sentences.sides(migration)
    rows = list(dict.fromkeys(row for side in sides for row in _prices(side)))
    return Table(("Model", "Price from", "$/M in", "cached", "out"), rows, words=2)


def _prices(side: Side) -> list[Row]:
    unknown = (side.bundle.model, "–", UNKNOWN, "–", UNKNOWN)
    return [_price(side, price) for price in sentences.listed_prices(side)] or [unknown]


def _price(side: Side, price: Price) -> Row:
    rates = (price.rates.input, price.rates.cached_input, price.rates.output)
    tiers = "".join(f"; other rates past {above:,} tokens" for above, _ in price.tiers)
    shown = ("–" if rate is None else f"{rate:g}" for rate in rates)
    return (side.bundle.model, price.source + tiers, *shown)


def bundles(migration: MigrationResult) -> Table:
    rows = [
        (
            bundle.name,
            f"`{bundle.digest}`",
            f"{bundle.provider}/{bundle.model}",
            bundle.endpoint or "the vendor's",
            literal(bundle.params, 500) if bundle.params else "none",
        )
        for bundle in (side.bundle for side in sentences.sides(migration))
    ]
    return Table(("Bundle", "Hash", "Model", "Endpoint", "Parameters"), rows, words=5)


def round_trips(migration: MigrationResult) -> Table:
    rows = [
        (
            tag or "All cases",
            side.bundle.name,
            *(_first_output(ms) for ms in (timing.first_p50_ms, timing.first_p95_ms)),
            f"{timing.round_trips:.1f}",
            f"{timing.retries:,}",
        )
        for side in sentences.sides(migration)
        for tag, timing in side.timing.items()
    ]
    rows.sort(key=lambda row: (row[0] != "All cases", row[0]))
    header = ("Tag", "Model", "First output p50", "First output p95", "Round trips", "Retries")
    return Table(header, rows, words=2, title="On all the calls that each model made")


def _first_output(ms: float | None) -> str:
    return "not streamed" if ms is None else duration(ms)


def findings(migration: MigrationResult) -> Table:
    """Errors first."""
    ordered = sorted(migration.findings, key=lambda each: each.severity != "error")
    rows = [
        (
            f"{each.severity}: {each.code}",
            sentences.place(each),
            f"{each.message} `{each.expression}`" if each.expression else each.message,
            each.fix or "",
        )
        for each in ordered
    ]
    return Table(("Finding", "Where", "Why", "Fix"), rows, words=4)
