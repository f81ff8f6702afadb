"""Whether a program's calls reached the model that it was to be judged on, and how."""

from collections.abc import Iterator

from msgspec.structs import replace

from noworse.core.evidence import AppCalls, AppEvidence, Estimate
from noworse.core.formatting import count
from noworse.core.verdicts import Finding
from noworse.harness.migrate.tally import Tally

_MOST_CHANGES = 12


def with_app_evidence(estimate: Estimate, incumbent: Tally, candidate: Tally) -> Estimate:
    if not incumbent.model.program:
        return estimate
    old, new = incumbent.steps, candidate.steps
    cached = sorted((old.called | new.called) & (old.uncalled | new.uncalled))
    app = AppEvidence(_calls(incumbent), _calls(candidate), tuple(cached))
    return replace(estimate, app=app)


def _calls(tally: Tally) -> AppCalls:
    return AppCalls(
        name=tally.model.name,
        model=tally.model.bundle.model,
        ran=any(tally.runs),
        own=tally.steps.own,
        others=tuple(sorted(tally.steps.others)),
        error=tally.steps.error,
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
