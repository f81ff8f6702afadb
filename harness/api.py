"""The Python API: run a migration, or try a budget on made-up results."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from pydantic import ValidationError

from noworse.core.cases import Case
from noworse.core.errors import InputError, Where
from noworse.core.evidence import Observation, Sampling
from noworse.core.results import RunResult
from noworse.core.verdicts import Budget, Decision
from noworse.harness import gate
from noworse.harness.migrate import pipeline
from noworse.harness.plan.plans import Selection, make_plans
from noworse.harness.rollout.later_runs import roll_back_failed
from noworse.harness.runner.progress import Progress
from noworse.harness.spec.sections import BudgetSpec
from noworse.harness.spec.workspace import Workspace, load_workspace
from noworse.harness.statistics.sequential import SequentialTest

Amount = float | Sequence[float] | None


@dataclass(frozen=True)
class Results:
    """A made-up model, which answers a case the same way in every repeat."""

    passed: Sequence[bool]
    """For each case, whether it passes."""
    cost: Amount
    """USD a call: one figure, one for each case, or None for unknown."""
    ms: Amount
    """Latency, in the same way."""


def migrate(
    *names: str,
    spec: str | Path | None = None,
    candidates: Sequence[str] = (),
    cost_down: bool = False,
    exhaustive: bool = False,
    optimize: bool = True,
    fresh: bool = False,
) -> RunResult:
    """What `noworse migrate` does, in silence. It calls models, and stores the run."""
    listed = [candidates] if isinstance(candidates, str) else candidates
    selection = Selection(names, listed, cost_down, exhaustive)
    options = pipeline.Options(optimize, fresh)
    workspace = _workspace(spec)
    run = pipeline.migrate(workspace, selection, options, Progress())
    for told in roll_back_failed(workspace, run):
        logging.getLogger("noworse").warning(told)
    return run


def judge(
    incumbent: Results,
    candidate: Results,
    budget: str | Mapping[str, Any],
    *,
    critical: Collection[int] = (),
    tags: Mapping[str, Collection[int]] | None = None,
    spec: str | Path | None = None,
) -> Decision:
    """The gate's decision on made-up results. No model is called.

    `budget` is a migration's name, or what its `budget:` would hold. `critical` and `tags` refer
    to cases by their position, from 0.
    """
    count = len(incumbent.passed)
    sides = [_observations(results, count) for results in (incumbent, candidate)]
    limits, sampling = _rules(budget, spec)
    cases = _cases(count, critical, tags or {})
    # The results are at hand, so a sample of them would save nothing.
    sampling = replace(sampling, coverage="all")
    sequential = SequentialTest(cases, [True] * count, 1, sampling, limits, seed="")
    while draws := sequential.next_draws():
        for draw in draws:
            sequential.record(draw, sides[draw.side][draw.case])
    return gate.judge(sequential.estimate(1), limits)


def _workspace(spec: str | Path | None) -> Workspace:
    return load_workspace(None if spec is None else Path(spec))


def _rules(budget: str | Mapping[str, Any], spec: str | Path | None) -> tuple[Budget, Sampling]:
    if isinstance(budget, str):
        [plan] = make_plans(_workspace(spec), Selection([budget]))
        return plan.budget, plan.sampling
    try:
        written = BudgetSpec.model_validate(dict(budget))
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise InputError(f"The budget's `{key}` is not valid:", f"{first['msg']}.") from None
    by_tag = {tag: limits.limits() for tag, limits in written.tags.items()}
    return Budget(written.limits(), by_tag), Sampling()


def _cases(
    count: int, critical: Collection[int], tags: Mapping[str, Collection[int]]
) -> list[Case]:
    critical_places, tagged = set(critical), {tag: set(places) for tag, places in tags.items()}
    if strays := critical_places.union(*tagged.values()).difference(range(count)):
        raise InputError(f"There is no case {strays.pop()!r}.", f"Count from 0 to {count - 1}.")
    return [
        Case(
            id=str(place),
            input={},
            digest=str(place),
            where=Where("made-up results"),
            tags=tuple(tag for tag, places in tagged.items() if place in places),
            critical=place in critical_places,
        )
        for place in range(count)
    ]


def _observations(results: Results, count: int) -> list[Observation]:
    _require_one_a_case("passed", results.passed, count)
    costs, times = _amounts("cost", results.cost, count), _amounts("ms", results.ms, count)
    return [
        Observation(passed=bool(passed), cost=cost, ms=ms)
        for passed, cost, ms in zip(results.passed, costs, times, strict=True)
    ]


def _amounts(name: str, amount: Amount, count: int) -> Sequence[float | None]:
    if amount is None:
        return [None] * count
    amounts = [amount] * count if isinstance(amount, int | float) else amount
    _require_one_a_case(name, amounts, count)
    if not all(0 <= each < inf for each in amounts):
        raise InputError(f"`{name}` must be finite and not negative.", "Write None for unknown.")
    return amounts


def _require_one_a_case(name: str, values: Sequence[object], count: int) -> None:
    if len(values) != count:
        raise InputError(
            f"`{name}` has {len(values)} entries, and the incumbent has {count} cases.",
            "Give one for each case.",
        )
