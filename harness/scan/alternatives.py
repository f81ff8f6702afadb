"""The models that could take the place of one, by the price table."""

import math
import re
from datetime import date

from noworse.core.models import ModelFacts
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
)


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
    """One figure to rank prices by, for a call that reads three tokens for each that it writes."""
    return 3 * facts.price.rates.input + facts.price.rates.output if facts.price else None


def proposals(provider: str, model: str) -> dict[str, str]:
    """The vendor's successor and cheaper models, each with a remark on its price."""
    catalog = Catalog()
    names = alternatives(provider, model, catalog, date.today())
    facts = {name: catalog.facts(*name.partition("/")[::2]) for name in names}
    return {name: remark(each) for name, each in facts.items() if each.price}


def remark(facts: ModelFacts) -> str:
    if facts.price is None:
        return "no known price"
    rates = facts.price.rates
    ending = f"; shuts down on {facts.shutdown}" if facts.shutdown else ""
    return f"${rates.input:g} in and ${rates.output:g} out per million tokens{ending}"
