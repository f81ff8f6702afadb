"""What shutdown dates mean for a migration. Pure: the caller says what day it is."""

import math
import re
from collections.abc import Iterator, Sequence
from datetime import date, timedelta

from noworse.core.bundles import Bundle
from noworse.core.evidence import Branch
from noworse.core.models import ModelFacts
from noworse.core.results import CandidateResult, MigrationResult, Side
from noworse.core.verdicts import Budget, Finding, Verdict
from noworse.harness.scan.listings import (
    known_facts,
    listings,
    providers,
    split_key,
    table_provider,
    usual_provider,
)
from noworse.harness.spec.catalog import Catalog

NOTICE_DAYS = 30
"""How long before a shutdown the decision is due, which leaves time to roll it out."""

SHORT_LIFE_DAYS = 90
"""With no more than this left, a model is not worth moving to, and it is time to move off it."""

_SUGGESTIONS = 3
_FEWEST_TAG_CASES = 5
_SNAPSHOT = r"[-@](\d{4}-\d\d-\d\d|\d{8}|\d{4}|00\d)"
_SPECIAL_PURPOSE = re.compile(
    "audio|realtime|search|tts|image|omni|robotics|cyber|law|rosalind|codex|guard|preview|exp|latest"
)


def about_to_go(facts: ModelFacts, today: date) -> bool:
    return facts.shutdown is not None and (facts.shutdown - today).days <= SHORT_LIFE_DAYS


def decide_by(shutdown: date, notice: int = NOTICE_DAYS) -> date:
    return shutdown - timedelta(days=min(notice, shutdown.toordinal() - 1))


def days_left(shutdown: date, today: date) -> str:
    days = (shutdown - today).days
    amount = f"{abs(days):,} day{'' if abs(days) == 1 else 's'}"
    return "today" if days == 0 else f"in {amount}" if days > 0 else f"{amount} ago"


def ending(model: str, shutdown: date, today: date) -> str:
    verb = "was due to shut down" if shutdown < today else "shuts down"
    return f"`{model}` {verb} on {shutdown}, {days_left(shutdown, today)}."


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
    successor = side.facts.successor
    return Finding(
        code="candidate_retiring",
        severity="warning",
        message=f"{ending(side.bundle.model, side.facts.shutdown, today)} "
        "It is not recommended, whatever its verdict.",
        fix=f"Try its successor, `{successor}`." if successor else "Try a longer-lived model.",
        candidate=side.bundle.name,
    )


def _unpinned(bundle: Bundle, catalog: Catalog, candidate: str | None) -> Finding | None:
    own = catalog.entry(bundle.provider, bundle.model)
    pins = _pins(_vendor(bundle.provider, bundle.model), bundle.model)
    floating = bundle.model.endswith("latest")
    if (own and own.local) or not (pins or floating):
        return None
    choice = " or ".join(f"`{pin}`" for pin in pins[-_SUGGESTIONS:]) or "a dated id"
    return Finding(
        code="unpinned_alias",
        severity="warning" if floating else "note",
        message=f"`{bundle.model}` is an alias: its provider may point it at another model, "
        "of which this verdict says nothing.",
        fix=f"Pin {choice}.",
        candidate=candidate,
    )


def _pins(provider: str, model: str) -> list[str]:
    """The fixed ids that an alias may stand for."""
    if target := listings().get(model, {}).get(provider, {}).get("alias_of"):
        return [split_key(target)[1]]
    snapshot = re.compile(re.escape(re.sub("[-@]latest$", "", model)) + _SNAPSHOT)
    return sorted(m for m, rows in listings().items() if provider in rows and snapshot.fullmatch(m))


def _vendor(provider: str, model: str) -> str:
    """The table's provider; behind a gateway that it does not know, the model's usual one."""
    vendor = table_provider(provider)
    return vendor if vendor in providers() else usual_provider(model) or vendor


def alternatives(provider: str, model: str, catalog: Catalog, today: date) -> list[str]:
    """`provider/model` ids: the living successor, then a few cheaper models of the same family."""
    return _suggest(provider, model, catalog, today, only_cheaper=True)[: _SUGGESTIONS + 1]


def _suggest(
    provider: str, model: str, catalog: Catalog, today: date, *, only_cheaper: bool
) -> list[str]:
    vendor = _vendor(provider, model)
    own = _rate(catalog.facts(vendor, model))
    rates = _supported(vendor, model, catalog, today)
    if only_cheaper and own:
        rates = {name: rate for name, rate in rates.items() if rate < own}
    # A model that is near in price is the likeliest to be near in ability.
    nearest = sorted(rates, key=lambda name: abs(math.log(rates[name] / (own or 1))))
    successor = _living_successor(vendor, model, catalog, today)
    prefix = provider if table_provider(provider) == vendor else vendor
    return [f"{prefix}/{name}" for name in dict.fromkeys([successor, *nearest]) if name]


def _living_successor(provider: str, model: str, catalog: Catalog, today: date) -> str | None:
    seen = {model}
    facts = known_facts(provider, model, catalog)
    while facts and facts.successor and (name := split_key(facts.successor)[1]) not in seen:
        seen.add(name)
        facts = known_facts(provider, name, catalog)
        if facts and facts.price and not about_to_go(facts, today):
            return name
    return None


def _supported(provider: str, model: str, catalog: Catalog, today: date) -> dict[str, float]:
    """The rate of each general, priced chat model in `model`'s family that has time left."""
    family = _family(model)
    rates = {}
    for name, rows in listings().items():
        if rows.get(provider, {}).get("mode") != "chat" or name == model or _family(name) != family:
            continue
        if _SPECIAL_PURPOSE.search(name) or re.sub(f"({_SNAPSHOT}|@default)$", "", name) in rates:
            continue
        facts = catalog.facts(provider, name)
        if (rate := _rate(facts)) and not about_to_go(facts, today):
            rates[name] = rate
    return rates


def _family(model: str) -> str:
    return re.split(r"[-\d]", re.sub(r"^(o\d|ft:|chatgpt)", "gpt-", model.lower()))[0]


def _rate(facts: ModelFacts) -> float | None:
    """One figure to rank prices by, for a call that reads three tokens for each that it writes."""
    return 3 * facts.price.rates.input + facts.price.rates.output if facts.price else None


def way_out(result: MigrationResult, catalog: Catalog, today: date) -> list[Finding]:
    """What is left to try when the incumbent is about to go and nothing can replace it."""
    lasting = [each for each in result.candidates if not about_to_go(each.side.facts, today)]
    passed = any(each.decision.verdict is Verdict.PASS for each in lasting)
    if passed or not about_to_go(result.incumbent.facts, today):
        return []
    partial = (_partial_move(each, result.budget) for each in lasting)
    return [_other_models(result, catalog, today), *filter(None, partial)]


def _other_models(result: MigrationResult, catalog: Catalog, today: date) -> Finding:
    old = result.incumbent.bundle
    tried = {each.side.bundle.model for each in result.candidates} | {old.model}
    declared = [
        name
        for name, entry in catalog.models.items()
        if entry.price
        and (entry.base_url or entry.local)
        and not about_to_go(catalog.facts("", name), today)
    ]
    listed = _suggest(old.provider, old.model, catalog, today, only_cheaper=False)
    names = [name for name in declared + listed if not tried & {name, name.partition("/")[2]}]
    options = " ".join(f"--candidate {name}" for name in names[: _SUGGESTIONS + 1])
    return Finding(
        code="other_models",
        severity="warning",
        message=f"No lasting candidate has passed, and `{old.model}` is about to go.",
        fix=f"Try other supported, priced models: `noworse migrate {result.name} {options}`."
        if names
        else "No other model of its family is listed with a price. Try another provider's.",
    )


def _partial_move(candidate: CandidateResult, budget: Budget) -> Finding | None:
    if candidate.estimate is None:
        return None
    branches = candidate.estimate.tags
    barred = set(_barred_tags(candidate))
    movable = [
        f"`{tag}` ({branch.cases:,} cases)"
        for tag, branch in branches.items()
        if tag not in barred and _held(branch, budget.limits | budget.tags.get(tag, {}))
    ]
    if not movable:
        return None
    return Finding(
        code="partial_move",
        severity="note",
        message=f"{candidate.name} was measured inside the budget on {', '.join(movable)}. "
        "These tags could move while the rest goes to a person.",
        fix="This is no verdict: the tags were picked after the results were seen. "
        "Gate new cases of those tags as a migration of their own.",
        candidate=candidate.name,
    )


def _barred_tags(candidate: CandidateResult) -> Iterator[str]:
    """Tags with a fault that their averages do not show."""
    assert candidate.estimate
    for check in candidate.decision.checks:
        if check.verdict is Verdict.FAIL and check.name in ("unauthorized", "malformed_rise"):
            yield from [check.tag] if check.tag else candidate.estimate.tags
    for change in candidate.changes:
        if change.case in candidate.estimate.critical_failed:
            yield from change.tags


def _held(branch: Branch, limits: dict[str, float]) -> bool:
    old, new = branch.incumbent, branch.candidate
    if branch.cases < _FEWEST_TAG_CASES or old.accuracy is None or not new.accuracy:
        return False
    measured = {
        "accuracy_drop": old.accuracy - new.accuracy,
        "cost_ratio": _ratio(new.cost_per_completed, old.cost_per_completed),
        "p95_ratio": _ratio(new.p95_ms, old.p95_ms),
        "p95_ms": math.inf if new.p95_ms is None else new.p95_ms,
    }
    return all(value <= limits[key] for key, value in measured.items() if key in limits)


def _ratio(new: float | None, old: float | None) -> float:
    return new / old if new is not None and old else math.inf
