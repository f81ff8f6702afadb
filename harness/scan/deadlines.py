"""What shutdown dates mean for a migration. Pure: the caller says what day it is."""

import re
from collections.abc import Sequence
from datetime import date, timedelta

from noworse.core.bundles import Bundle
from noworse.core.errors import InputError
from noworse.core.formatting import count
from noworse.core.models import ModelFacts
from noworse.core.results import Side
from noworse.core.verdicts import Finding
from noworse.harness.gate import about_to_go, is_gone
from noworse.harness.scan.listings import SNAPSHOT, listed_provider, listings, split_key
from noworse.harness.spec.catalog import Catalog

NOTICE_DAYS = 30
"""How long before a shutdown the decision is due, which leaves time to roll it out."""

SUGGESTIONS = 3

_LATER_DATE = "If your provider keeps it for longer, give it that `shutdown` under `models:`."


def decide_by(shutdown: date, notice: int = NOTICE_DAYS) -> date:
    return shutdown - timedelta(days=min(notice, shutdown.toordinal() - 1))


def days_left(shutdown: date, today: date) -> str:
    days = (shutdown - today).days
    amount = count(abs(days), "day")
    return "today" if days == 0 else f"in {amount}" if days > 0 else f"{amount} ago"


def ending(model: str, shutdown: date, today: date) -> str:
    verb = "was due to shut down" if shutdown < today else "shuts down"
    return f"`{model}` {verb} on {shutdown}, {days_left(shutdown, today)}."


def require_alive(model: str, facts: ModelFacts, today: date) -> None:
    if facts.shutdown and is_gone(facts, today):
        problem = f"{ending(model, facts.shutdown, today)} Its PASS is no longer valid."
        raise InputError(problem, f"Choose a model that is still supported. {_LATER_DATE}")


def deadline_findings(
    incumbent: Side, candidates: Sequence[Side], catalog: Catalog, today: date
) -> list[Finding]:
    findings = [_incumbent_ending(incumbent, today), _unpinned(incumbent.bundle, catalog, None)]
    for side in candidates:
        findings += [_short_life(side, today), _unpinned(side.bundle, catalog, side.bundle.name)]
    return [finding for finding in findings if finding]


def _incumbent_ending(side: Side, today: date) -> Finding | None:
    if (shutdown := side.facts.shutdown) is None:
        return None
    due = decide_by(shutdown)
    advice = f"Decide by {due}." if due >= today else f"The decision was due on {due}."
    if side.facts.successor:
        advice += f" Its listed successor is `{side.facts.successor}`."
    return Finding(
        code="deadline",
        severity="warning" if about_to_go(side.facts, today) else "note",
        message=f"The incumbent {ending(side.bundle.model, shutdown, today)}",
        fix=advice,
    )


def _short_life(side: Side, today: date) -> Finding | None:
    if side.facts.shutdown is None or not about_to_go(side.facts, today):
        return None
    successor, gone = side.facts.successor, is_gone(side.facts, today)
    fix = f"Try its successor, `{successor}`." if successor else "Try a longer-lived model."
    if gone:
        return Finding(
            code="candidate_retired",
            severity="error",
            message=f"{ending(side.bundle.model, side.facts.shutdown, today)} "
            "It cannot replace the incumbent, so it is not called.",
            fix=f"{fix} {_LATER_DATE}",
            candidate=side.bundle.name,
        )
    return Finding(
        code="candidate_retiring",
        severity="warning",
        message=f"{ending(side.bundle.model, side.facts.shutdown, today)} "
        "It is not recommended, whatever its verdict.",
        fix=fix,
        candidate=side.bundle.name,
    )


def _unpinned(bundle: Bundle, catalog: Catalog, candidate: str | None) -> Finding | None:
    own = catalog.entry(bundle.provider, bundle.model)
    pins = _pins(listed_provider(bundle.provider, bundle.model), bundle.model)
    floating = bundle.model.endswith("latest")
    if (own and own.local) or not (pins or floating):
        return None
    choice = " or ".join(f"`{pin}`" for pin in pins[-SUGGESTIONS:]) or "a dated id"
    return Finding(
        code="unpinned_alias",
        severity="warning" if floating else "note",
        message=f"`{bundle.model}` is an alias: its provider may point it at another model. "
        "This verdict would not cover that model.",
        fix=f"Use {choice} instead.",
        candidate=candidate,
    )


def _pins(provider: str, model: str) -> list[str]:
    """The fixed ids that an alias may stand for."""
    if target := listings().get(model, {}).get(provider, {}).get("alias_of"):
        return [split_key(target)[1]]
    snapshot = re.compile(re.escape(re.sub("[-@]latest$", "", model)) + SNAPSHOT)
    return sorted(m for m, rows in listings().items() if provider in rows and snapshot.fullmatch(m))
