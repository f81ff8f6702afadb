"""Whether a program's calls reached the model that it was to be judged on, and how."""

from collections.abc import Iterator

from noworse.core.formatting import count, some
from noworse.core.verdicts import Finding
from noworse.harness.migrate.tally import Tally

_MOST_CHANGES = 12


def unreached(incumbent: Tally, candidate: Tally) -> str | None:
    """Why the comparison says nothing of the two models, if it does not."""
    for tally in (incumbent, candidate):
        if tally.model.program and any(tally.runs) and not tally.steps.own:
            return _never_called(tally)
    called = incumbent.steps.called | candidate.steps.called
    if cached := sorted(called & (incumbent.steps.uncalled | candidate.steps.uncalled)):
        return (
            f"The app answered {some(cached)} with no model call, and at another time with one. "
            "If it has a cache, turn that off, and run again with --fresh."
        )
    old, new = (tally.model.bundle.model for tally in (incumbent, candidate))
    # A step that was on the candidate's model all along must not pass for the one that moved.
    if old != new and old in candidate.steps.others and new in incumbent.steps.others:
        return (
            f"The app calls both {old} and {new} on both sides, so nothing shows that it moved. "
            "Remove `model_env`, and the proxy moves every call."
        )
    return None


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


def _never_called(tally: Tally) -> str:
    problem = f"The app made no call to {tally.model.name} through noworse's proxy."
    if others := sorted(tally.steps.others):
        remedy = "Spell `incumbent` as the app does, and check that it reads `model_env`."
        return f"{problem} It called {some(others)}. {remedy}"
    if tally.steps.error:
        return f"{problem} {tally.steps.error}"
    return f"{problem} It must take its vendor's address from a variable such as OPENAI_BASE_URL."
