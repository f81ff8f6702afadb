"""Past runs: a list of them, and two side by side. A comparison describes; it judges nothing."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from noworse.core.evidence import Figures
from noworse.core.formatting import count, some, usd
from noworse.core.results import MigrationResult, RunResult, Side
from noworse.core.verdicts import Verdict
from noworse.harness.reports import pairing, sentences, tables


class RunFigures(Struct, frozen=True):
    verdict: Verdict | None
    """None for the incumbent."""
    figures: Figures


class ModelChange(Struct, frozen=True):
    name: str
    before: RunFigures | None
    after: RunFigures | None
    """None where that run did not have it."""
    changed: Sequence[str] = ()
    newly_broken: Sequence[str] = ()
    no_longer_broken: Sequence[str] = ()


class MigrationChange(Struct, frozen=True):
    name: str
    before: Verdict
    after: Verdict
    changed: Sequence[str]
    models: Sequence[ModelChange]


def listing(run: RunResult) -> dict[str, object]:
    migrations = [
        {key: getattr(each, key) for key in ("name", "verdict", "recommended", "standard")}
        for each in run.migrations
    ]
    spend = sum(each.spend for each in run.migrations)
    return {"run": run.run, "started": run.started, "spend": spend, "migrations": migrations}


def runs_table(runs: Iterable[RunResult]) -> tables.Table:
    rows = [
        (
            run.run,
            each.name + " (by the judge)" * (each.standard == "judge"),
            each.verdict,
            each.recommended or "–",
            usd(each.spend),
        )
        for run in runs
        for each in run.migrations
    ]
    return tables.Table(("Run", "Migration", "Verdict", "Recommended", "Spent"), rows, words=4)


def compare(before: RunResult, after: RunResult) -> list[MigrationChange]:
    """For each migration that both runs hold."""
    earlier = {each.name: each for each in before.migrations}
    return [
        _migration(earlier[each.name], each) for each in after.migrations if each.name in earlier
    ]


def _migration(old: MigrationResult, new: MigrationResult) -> MigrationChange:
    parts = {"suite": "cases", "source": "source", "budget": "budget", "sampling": "sampling"}
    changed = [word for part, word in parts.items() if getattr(old, part) != getattr(new, part)]
    names = dict.fromkeys(side.bundle.name for each in (new, old) for side in sentences.sides(each))
    models = [_model(name, old, new) for name in names]
    return MigrationChange(new.name, old.verdict, new.verdict, changed, models)


def _rates(side: Side) -> list[object]:
    return [(price.rates, price.tiers) for price in sentences.listed_prices(side)]


def _model(name: str, old: MigrationResult, new: MigrationResult) -> ModelChange:
    before, after = _figures_by_name(old).get(name), _figures_by_name(new).get(name)
    if not (before and after):
        return ModelChange(name, before, after)
    was, now = (
        {side.bundle.name: side for side in sentences.sides(run)}[name] for run in (old, new)
    )
    changed = sentences.differences(was.bundle, now.bundle)
    if _rates(was) != _rates(now):
        changed.append("price")
    return ModelChange(name, before, after, changed, *_broken(name, old, new))


def _figures_by_name(migration: MigrationResult) -> dict[str, RunFigures]:
    incumbent = migration.incumbent
    return {incumbent.bundle.name: RunFigures(None, pairing.totals(incumbent, migration))} | {
        each.name: RunFigures(each.decision.verdict, pairing.totals(each.side, migration))
        for each in migration.candidates
    }


def _broken(name: str, *runs: MigrationResult) -> tuple[list[str], list[str]]:
    """A run that stopped before every case had run cannot say that a case was not broken."""
    found = [each.estimate for run in runs for each in run.candidates if each.name == name]
    if len(found) < 2 or found[0] is None or found[1] is None:
        return [], []
    old, new = found[0], found[1]
    newly, no_longer = set(new.broke) - set(old.broke), set(old.broke) - set(new.broke)
    was_whole, is_whole = (not (each.unrun or each.skipped) for each in (old, new))
    return sorted(newly) if was_whole else [], sorted(no_longer) if is_whole else []


def comparison_table(change: MigrationChange) -> tables.Table:
    rows = [
        (model.name, when, row.verdict or "incumbent", *_cells(row.figures))
        for model in change.models
        for when, row in (("then", model.before), ("now", model.after))
        if row
    ]
    return tables.Table(
        ("Model", "", "Verdict", "Accuracy", "Cost per completed", "p95", "Cases"), rows, words=3
    )


def _cells(figures: Figures) -> tables.Row:
    accuracy, cost, _, p95, _ = tables.figures(figures)
    return accuracy, cost, p95, f"{figures.cases:,}" if figures.cases else "–"


def comparison_notes(change: MigrationChange) -> Iterator[tuple[str, str]]:
    yield "Set-up", f"changed: {', '.join(change.changed)}" if change.changed else "the same"
    for model in change.models:
        if model.changed:
            yield model.name, f"changed: {'; '.join(model.changed)}"
        for state, ids in (("newly", model.newly_broken), ("no longer", model.no_longer_broken)):
            if ids:
                yield model.name, f"{count(len(ids), 'case')} {state} broken: {some(ids)}"
