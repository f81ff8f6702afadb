"""The tables that every format shares, as rows of finished text."""

from collections.abc import Sequence
from typing import NamedTuple

from noworse.core.evidence import Branch, Figures
from noworse.core.formatting import UNKNOWN, duration, literal, one_line, percent, usd
from noworse.core.models import Price
from noworse.core.results import AppStep, CandidateResult, MigrationResult, Side
from noworse.core.verdicts import Check
from noworse.harness.reports import sentences, units

Row = tuple[str, ...]
"""A cell may be a `Verdict`, which each format draws in its own way."""

FIGURES = ("Accuracy", "Cost per completed", "p50", "p95", "Calls")


class Table(NamedTuple):
    header: Row
    rows: Sequence[Row]
    words: int = 1
    """How many columns hold words. The rest hold figures, and align to the right."""
    left_out: int = 0

    def first(self, limit: int) -> "Table":
        return self._replace(rows=self.rows[:limit], left_out=max(0, len(self.rows) - limit))


def models(migration: MigrationResult) -> Table:
    incumbent = migration.incumbent
    rows = [(incumbent.bundle.name, "incumbent", *figures(incumbent.figures))]
    rows += [
        (each.name, each.decision.verdict, *figures(each.side.figures))
        for each in migration.candidates
    ]
    return Table(("Model", "Verdict", *FIGURES), rows, words=2)


def figures(totals: Figures) -> Row:
    if not totals.calls:
        return ("–", "–", "–", "–", "0")
    return (
        percent(totals.accuracy),
        usd(totals.cost_per_completed),
        duration(totals.p50_ms),
        duration(totals.p95_ms),
        f"{totals.calls:,}",
    )


def checks(candidate: CandidateResult) -> Table:
    rows = [_check(check) for check in candidate.decision.checks]
    return Table(("Check", "Verdict", "Measured", "Interval", "Limit"), rows, words=2)


def _check(check: Check) -> Row:
    return (
        units.label(check),
        check.verdict,
        units.amount(check.name, check.value),
        units.interval(check.name, *check.interval),
        units.amount(check.name, check.limit),
    )


def tags(candidate: CandidateResult) -> Table:
    """Incumbent → candidate on each branch, the largest loss of accuracy first."""
    branches = candidate.estimate.tags if candidate.estimate else {}
    ordered = sorted(branches.items(), key=lambda item: (-_loss(item[1]), item[0]))
    rows = [_branch(tag, branch) for tag, branch in ordered]
    return Table(("Tag", "Cases", "Accuracy", "p95"), rows)


def _loss(branch: Branch) -> float:
    before, after = branch.incumbent.accuracy, branch.candidate.accuracy
    return 0.0 if before is None or after is None else before - after


def _branch(tag: str, branch: Branch) -> Row:
    old, new = branch.incumbent, branch.candidate
    return (
        tag,
        f"{branch.cases:,}",
        f"{percent(old.accuracy)} → {percent(new.accuracy)}",
        f"{duration(old.p95_ms)} → {duration(new.p95_ms)}",
    )


def requirements(incumbent: Side, candidate: Side) -> Table:
    """The share of cases that met each requirement, the largest loss first."""
    old, new = (
        {name: met / applied for name, (met, applied) in side.requirements.items() if applied}
        for side in (incumbent, candidate)
    )
    # A fault, such as an invented id, is listed only for a side that committed it.
    if incumbent.figures.calls:
        old = dict.fromkeys(new, 1.0) | old
    ordered = sorted(new, key=lambda name: (new[name] - old.get(name, new[name]), name))
    rows = [(name or "the result", percent(old.get(name)), percent(new[name])) for name in ordered]
    return Table(("Requirement", "Incumbent", "Candidate"), rows)


def steps(incumbent: Side, candidate: Side) -> Table:
    """Incumbent → candidate at each place in an app that calls a model, for the mean case."""
    old, new = ({(s.name, s.other_model): s for s in side.steps} for side in (incumbent, candidate))
    rows = [
        (
            key[0] or "(no system prompt)",
            key[1] or "the one that moves",
            *map(" → ".join, zip(_step(old.get(key)), _step(new.get(key)), strict=True)),
        )
        for key in old | new
    ]
    return Table(("Step", "Model", "Calls", "Cost", "p50", "Unusable"), rows, words=2)


def _step(step: AppStep | None) -> Row:
    if step is None:
        return ("0", "–", "–", "–")
    return (f"{step.calls:.3g}", usd(step.cost), duration(step.p50_ms), f"{step.unusable:,}")


def highlights(candidate: CandidateResult, incumbent: Side, limit: int) -> list[Table]:
    """The checks, then the worst few tags, requirements and cases."""
    met = requirements(incumbent, candidate.side)
    moved = met._replace(rows=[(name, old, new) for name, old, new in met.rows if old != new])
    by_step = [steps(incumbent, candidate.side)] if len(candidate.side.steps) > 1 else []
    every = tags(candidate), moved, *by_step, broken(candidate), suspects(candidate, 200)
    worst = (table.first(limit) for table in every)
    return [table for table in (checks(candidate), *worst) if table.rows]


def broken(candidate: CandidateResult) -> Table:
    """Why each broken case failed, critical ones first."""
    changes = [each for each in candidate.changes if each.kind in ("critical", "broke")]
    changes.sort(key=lambda change: not change.critical)
    rows = [(each.case, one_line(sentences.failure(each.candidate), 200)) for each in changes]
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
    header = ("Branch", "Model", "First output p50", "First output p95", "Round trips", "Retries")
    return Table(header, rows, words=2)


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
