"""Whether a program's calls reached the model that it was to be judged on, and how."""

from collections.abc import Iterator

from msgspec.structs import replace

from noworse.core.evidence import (
    AppCalls,
    AppEvidence,
    Estimate,
    Measure,
    RepeatedStep,
)
from noworse.core.formatting import count
from noworse.core.verdicts import Finding
from noworse.harness.migrate.fallbacks import with_fallbacks
from noworse.harness.migrate.queues import unqueued_ratios
from noworse.harness.migrate.step_differences import skipped_steps, untaken
from noworse.harness.migrate.tally import Tally
from noworse.harness.plan.plans import Plan
from noworse.harness.plan.shadow_calls import rulings_on

_MOST_CHANGES = 12
_RATIO = "p95_ratio"


def with_app_evidence(
    plan: Plan, estimate: Estimate, incumbent: Tally, candidate: Tally, weights: list[float] | None
) -> Estimate:
    if not (program := incumbent.model.program):
        return estimate
    old, new = incumbent.steps, candidate.steps
    cached = sorted((old.called | new.called) & (old.uncalled | new.uncalled))
    ratios = dict(unqueued_ratios(old.times, new.times, weights))
    unqueued = tuple(Measure(_RATIO, None, None, high, tag) for tag, high in ratios.items())
    # A shared cache is filled by whichever side comes first, so the two are counted together.
    repeated = tuple(
        RepeatedStep(name, old.repeated + new.repeated, first, old.second[name] + new.second[name])
        for name, first in sorted((old.first + new.first).items())
        if first > 1
    )
    never = untaken(old, new)
    app = AppEvidence(
        _calls(incumbent),
        _calls(candidate),
        tuple(cached),
        unqueued,
        repeated + skipped_steps(old, new),
        untaken=never,
        unexpected=tuple(step for step in never if step not in program.optional_steps),
        cache_at=program.cache_at,
        rulings=rulings_on(
            plan.workspace, plan.name, incumbent.model.bundle, candidate.model.bundle
        ),
    )
    measures = tuple(
        replace(m, high=max(m.high, ratios.get(m.tag, 0))) if m.name == _RATIO and m.high else m
        for m in estimate.measures
    )
    return replace(
        estimate, measures=measures, app=with_fallbacks(app, incumbent, candidate, weights)
    )


def _calls(tally: Tally) -> AppCalls:
    return AppCalls(
        name=tally.model.name,
        model=tally.model.bundle.model,
        ran=any(tally.runs),
        own=tally.steps.own,
        others=tuple(sorted(tally.steps.others)),
        error=tally.steps.error,
        stand_ins=tally.steps.stand_ins(),
    )


def change_findings(tally: Tally) -> Iterator[Finding]:
    if error := tally.steps.error:
        failed = count(tally.steps.failures, "time")
        message = f"The app failed {failed} with {tally.model.name}. {error}"
        yield Finding(code="app_error", severity="warning", message=message)
    if changes := list(tally.steps.changes)[:_MOST_CHANGES]:
        name = tally.model.name
        yield Finding(
            code="adapted",
            severity="warning",
            message="\n".join([f"{name} was not sent quite what the app sends.", *changes]),
            fix="The verdict holds for the app once it makes these changes itself.",
            candidate=name,
        )
