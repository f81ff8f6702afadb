"""The models that could replace one, and what is left to try when no candidate has passed."""

import math
import re
from collections.abc import Iterator
from datetime import date

from noworse.core.evidence import Branch
from noworse.core.guards import UNUSABLE_RISE
from noworse.core.models import ModelFacts
from noworse.core.providers import BY_NAME
from noworse.core.results import CandidateResult, MigrationResult
from noworse.core.verdicts import Budget, Finding, Verdict
from noworse.harness.gate import about_to_go
from noworse.harness.scan.deadlines import SUGGESTIONS
from noworse.harness.scan.listings import (
    SNAPSHOT,
    known_facts,
    listed_provider,
    listings,
    split_key,
    table_provider,
)
from noworse.harness.spec.catalog import Catalog

_SPECIAL_PURPOSE = re.compile(
    "audio|realtime|search|tts|image|omni|robotics|cyber|law|rosalind|codex|guard|preview|exp|latest"
    # By invitation or for one product only, and the table's own names for Gemma.
    "|mythos|daybreak|health|vibe|live|beta|gemini-gemma"
)

_FEWEST_TAG_CASES = 5


def alternatives(provider: str, model: str, catalog: Catalog, today: date) -> list[str]:
    """`provider/model` ids: the living successor, then a few cheaper models of the same family."""
    return replacements(provider, model, catalog, today, only_cheaper=True)[: SUGGESTIONS + 1]


def replacements(
    provider: str, model: str, catalog: Catalog, today: date, *, only_cheaper: bool
) -> list[str]:
    vendor = listed_provider(provider, model)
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
        if _SPECIAL_PURPOSE.search(name) or re.sub(f"({SNAPSHOT}|@default)$", "", name) in rates:
            continue
        facts = catalog.facts(provider, name)
        if (rate := _rate(facts)) and not about_to_go(facts, today):
            rates[name] = rate
    return rates


def _family(model: str) -> str:
    return re.split(r"[-\d]", re.sub(r"^(o\d|ft:|chatgpt)", "gpt-", model.lower()))[0]


def _rate(facts: ModelFacts) -> float | None:
    return facts.price.rates.typical if facts.price else None


def proposals(provider: str, model: str) -> dict[str, str]:
    """The vendor's successor and cheaper models, each with a remark on its price."""
    catalog, today = Catalog(), date.today()
    found = alternatives(provider, model, catalog, today)
    listed = known_facts(listed_provider(provider, model), model, catalog)
    # A model that is going needs a replacement, even if each one costs more.
    if not found and (listed is None or about_to_go(listed, today)):
        found = replacements(provider, model, catalog, today, only_cheaper=False)[: SUGGESTIONS + 1]
    names = filter(None, map(_callable, found))
    facts = {name: catalog.facts(*name.partition("/")[::2]) for name in names}
    return {name: remark(each) for name, each in facts.items() if each.price}


def _callable(name: str) -> str | None:
    """The id as a candidate must write it. None if no request can reach it."""
    provider, _, model = name.partition("/")
    if provider not in BY_NAME:
        return None
    if BY_NAME[provider].name != "bedrock" or not re.match(r"(anthropic\.)?claude", model):
        return name
    # Bedrock serves Claude only through an inference profile.
    profile = f"global.anthropic.{model.removeprefix('anthropic.')}"
    lasting = not about_to_go(Catalog().facts(provider, profile), date.today())
    return f"{provider}/{profile}" if profile in listings() and lasting else None


def remark(facts: ModelFacts) -> str:
    if facts.price is None:
        return "no known price"
    rates = facts.price.rates
    ending = f"; shuts down on {facts.shutdown}" if facts.shutdown else ""
    return f"${rates.input:g} in and ${rates.output:g} out per million tokens{ending}"


def last_resort_findings(result: MigrationResult, catalog: Catalog, today: date) -> list[Finding]:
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
    # These are only ranked, which is not worth loading the second table for.
    quick = Catalog(catalog.models, both_tables=False)
    listed = replacements(old.provider, old.model, quick, today, only_cheaper=False)
    names = [name for name in declared + listed if not tried & {name, name.partition("/")[2]}]
    options = " ".join(f"--candidate {name}" for name in names[: SUGGESTIONS + 1])
    return Finding(
        code="other_models",
        severity="warning",
        message=f"`{old.model}` shuts down soon, and no longer-lived candidate has passed.",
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
        "You could move only these tags, and have a person handle the rest.",
        fix="This is not a verdict: the tags were picked after the results were seen. "
        "Test new cases with those tags in a separate migration.",
        candidate=candidate.name,
    )


def _barred_tags(candidate: CandidateResult) -> Iterator[str]:
    """Tags with a fault that their averages do not show."""
    assert candidate.estimate
    for check in candidate.decision.checks:
        spoiled_text = check.name == UNUSABLE_RISE and check.requirement
        unseen = spoiled_text or check.name in ("unauthorized", "malformed_rise")
        if check.verdict is Verdict.FAIL and unseen:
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
