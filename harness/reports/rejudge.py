"""Find a past run, and judge its evidence again under other limits. Nothing here is stored."""

from collections.abc import Iterator, Sequence
from datetime import date
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace
from pydantic import ValidationError

from noworse.core.errors import InputError, suggest
from noworse.core.results import MigrationResult, RunResult
from noworse.core.verdicts import Budget
from noworse.harness.gate import best, judge, recommend
from noworse.harness.runner.store import Store
from noworse.harness.spec.sections import Limits

RECENT = 20


class Override(NamedTuple):
    tag: str | None
    key: str
    limit: float


def runs_of(store: Store, names: Sequence[str]) -> Iterator[RunResult]:
    """Newest first: the runs that hold all the named migrations, cut down to them."""
    return filter(None, (_only(run, names) for run in store.runs()))


def find_run(store: Store, run_id: str | None, names: Sequence[str]) -> RunResult:
    if run_id is None:
        found = next(runs_of(store, names), None)
    elif stored := store.run(run_id):
        found = _only(stored, names)
    else:
        nearest = suggest(run_id, (run.run for run in islice(store.runs(), RECENT)))
        remedy = f"{nearest} `noworse report --list` lists the runs.".lstrip()
        raise InputError(f"There is no run `{run_id}`.", remedy)
    if found:
        return found
    if not names:
        raise InputError("There is no run to report on yet.", "Run `noworse migrate`.")
    wanted = " and ".join(f"`{name}`" for name in names)
    raise InputError(
        f"Run {run_id} does not hold {wanted}." if run_id else f"No run holds {wanted}.",
        "`noworse report --list` shows what each run holds.",
    )


def _only(run: RunResult, names: Sequence[str]) -> RunResult | None:
    if not names:
        return run
    chosen = tuple(each for each in run.migrations if each.name in names)
    return replace(run, migrations=chosen) if len(chosen) == len(set(names)) else None


def read_override(option: str) -> Override:
    """`KEY=VALUE` or `tags.TAG.KEY=VALUE`, by the rules of the spec."""
    name, _, value = (part.strip() for part in option.rpartition("="))
    if not (name and value):
        raise InputError(f"`--budget {option}` is not KEY=VALUE.", "Write `accuracy_drop=0.03`.")
    tag, key = None, name
    if name.startswith("tags."):
        tag, _, key = name.removeprefix("tags.").rpartition(".")
    if key not in Limits.model_fields:
        raise InputError(f"`{key}` is not a budget key.", suggest(key, Limits.model_fields))
    try:
        return Override(tag, key, Limits.model_validate({key: value}).limits()[key])
    except ValidationError as error:
        why = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InputError(f"`{name}` cannot be `{value}`:", f"{why[0].lower()}{why[1:]}.") from None


def rejudge(run: RunResult, overrides: Sequence[Override]) -> RunResult:
    measured = {None, *(tag for each in run.migrations for tag in each.budget.tags)}
    for override in overrides:
        if override.tag not in measured:
            raise InputError(
                f"The run had no limit on the tag `{override.tag}`, so it has no intervals for it.",
                "Add one under `budget.tags` and run `noworse migrate`, which reuses stored calls.",
            )
    migrations = (_judged(each, overrides, run.started) for each in run.migrations)
    return replace(run, migrations=tuple(migrations))


def _changed(budget: Budget, overrides: Sequence[Override]) -> Budget:
    def merged(limits: dict[str, float], tag: str | None) -> dict[str, float]:
        return limits | {each.key: each.limit for each in overrides if each.tag == tag}

    tags = {tag: merged(limits, tag) for tag, limits in budget.tags.items()}
    return Budget(merged(budget.limits, None), tags)


def _judged(
    migration: MigrationResult, overrides: Sequence[Override], started: float
) -> MigrationResult:
    budget = _changed(migration.budget, overrides)
    if budget == migration.budget:
        return migration
    candidates = tuple(
        replace(each, decision=judge(each.estimate, budget, each.halted)) if each.estimate else each
        for each in migration.candidates
    )
    return replace(
        migration,
        budget=budget,
        candidates=candidates,
        verdict=best(each.decision.verdict for each in candidates),
        recommended=recommend(candidates, date.fromtimestamp(started)),
        rejudged=True,
    )
