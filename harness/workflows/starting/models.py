"""The candidates that a new spec lists."""

from datetime import date

from noworse.core.models import ModelFacts
from noworse.harness.scan.alternatives import alternatives
from noworse.harness.spec.catalog import Catalog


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
