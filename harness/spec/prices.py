"""A row of a price table as a `Price`, and the rows of two tables as one."""

import re
from datetime import date
from math import prod
from operator import itemgetter
from typing import Any

from msgspec import structs

from noworse.core.models import STANDARD, Price, Rates, service_tier

Row = dict[str, Any]

_SERVICE_TIERS = (STANDARD, "priority", "flex", "balanced", "ultrafast")
_INPUT, _OUTPUT = "input_cost_per_token", "output_cost_per_token"
_COLUMNS = {
    "input": _INPUT,
    "output": _OUTPUT,
    "cached_input": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
    "cache_write_1h": "cache_creation_input_token_cost_above_1hr",
}
_SYNONYMS = {f"{_INPUT}_cache_hit": _COLUMNS["cached_input"], "_above_12hr": "_above_1hr"}
_TIER = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")
_FACTORS = "provider_specific_entry"
_CHOICES = {"speed": (STANDARD, "fast"), "inference_geo": ("global", "us")}
"""Parameters that multiply every rate."""


def price_of(row: Row, source: str, params: Row) -> Price | None:
    """`params` are a request's, some of which change its price."""
    row = _current(row)
    # `Usage` counts reasoning as output, so a rate of its own could not be applied.
    if _bills_reasoning_apart(row):
        return None
    factors = row.get(_FACTORS, {})
    asked = {name: factors.get(str(params.get(name)), 1) for name in _CHOICES}
    prices = {tier: _at_tier(row, source, tier, prod(asked.values())) for tier in _SERVICE_TIERS}
    price = prices.get(service_tier(params.get("service_tier")), prices[STANDARD])
    return price and structs.replace(
        price,
        by_service=tuple((tier, each) for tier, each in prices.items() if each and each != price),
        factors=tuple(
            (f"{name}:{value}", factor)
            for name, values in _CHOICES.items()
            for value in values
            if (factor := factors.get(value, 1) / asked[name]) != 1
        ),
    )


def cross_checked(rows: tuple[Row, Row], sources: tuple[str, str], params: Row) -> Price | None:
    """The higher of two tables' prices, which holds the other one if that differs."""
    one, other = map(_current, rows)
    if _bills_reasoning_apart(one) or _bills_reasoning_apart(other):
        return None
    first = price_of(_completed(one, other), sources[0], params)
    second = price_of(_completed(other, one), sources[0], params)
    if second is None or first == second:
        return first
    second = structs.replace(second, source=sources[1], second_table=True)
    if first is None:
        return second
    low, high = sorted((second, first), key=lambda price: price.rates.typical)
    return structs.replace(high, other=low)


def _current(row: Row) -> Row:
    """As of today, and with one name for each column."""
    for change in sorted(row.get("scheduled_pricing", ()), key=itemgetter("effective_at")):
        if change["effective_at"][:10] <= date.today().isoformat():
            row = row | change
    for old, new in _SYNONYMS.items():
        row = {key.replace(old, new): rate for key, rate in row.items() if old in key} | row
    return {key: value for key, value in row.items() if key != "scheduled_pricing"}


def _bills_reasoning_apart(row: Row) -> bool:
    return bool(row.get("output_cost_per_reasoning_token", row.get(_OUTPUT)) != row.get(_OUTPUT))


def _completed(row: Row, other: Row) -> Row:
    """A rate that only the other table has is no disagreement. It carries over, in proportion."""
    if not all(each.get(column) for each in (row, other) for column in (_INPUT, _OUTPUT)):
        return row
    lent = {}
    for key, rate in other.items():
        if key.startswith(tuple(_COLUMNS.values())) and isinstance(rate, float):
            base = _OUTPUT if key.startswith(_OUTPUT) else _INPUT
            lent[key] = rate * row[base] / other[base]
    factors = other.get(_FACTORS, {}) | row.get(_FACTORS, {})
    return lent | {key: value for key, value in row.items() if value} | {_FACTORS: factors}


def _at_tier(row: Row, source: str, tier: str, factor: float) -> Price | None:
    suffix = "" if tier == STANDARD else f"_{tier}"
    if "tiered_pricing" in row:
        bands = [_current(band) for band in row["tiered_pricing"] if "range" in band]
        steps = [(int(band["range"][0]), _rates(band, suffix, factor)) for band in bands]
    else:
        above = [found for key in row if (found := _TIER.fullmatch(key))]
        steps = [(0, _rates(row, suffix, factor))]
        steps += [(int(each[2]) * 1000, _long(row, each[1], suffix, factor)) for each in above]
    tiers = sorted(((start, rates) for start, rates in steps if rates), key=itemgetter(0))
    if not tiers or len(tiers) < len(steps):
        return None
    return Price(tiers[0][1], source, tuple(tiers[1:]))


def _long(row: Row, above: str, suffix: str, factor: float) -> Rates | None:
    """Tables often lack a service tier's rates for long prompts. They rise as the standard ones."""
    if rates := _rates(row, above + suffix, factor):
        return rates
    own, standard = row.get(_INPUT + suffix), row.get(_INPUT)
    return _rates(row, above, factor * own / standard) if own and standard else None


def _rates(row: Row, suffix: str, factor: float) -> Rates | None:
    """None where the table gives no rate, or a zero that nobody has verified."""
    per_million = {
        name: round(rate * factor * 1e6, 9)
        for name, column in _COLUMNS.items()
        if (rate := row.get(column + suffix))
    }
    return Rates(**per_million) if per_million.keys() >= {"input", "output"} else None
