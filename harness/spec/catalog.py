"""Prices, context limits and end dates: litellm's table, under the spec's own `models:`."""

import re
from collections.abc import Mapping
from datetime import date
from functools import cache
from importlib.util import find_spec
from math import prod
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import msgspec

from noworse.core.models import ModelFacts, Price, Rates
from noworse.core.providers import BY_NAME, GENERIC, canonical, provider_at

if TYPE_CHECKING:
    from noworse.harness.spec.migration import ModelSpec

Row = dict[str, Any]


class Listing(TypedDict, total=False):
    litellm_provider: str
    alias_of: str
    mode: str
    deprecation_date: str


_SERVICE_TIERS = {"fast": "_priority"} | {
    name: f"_{name}" for name in ("priority", "flex", "balanced", "ultrafast")
}
_COLUMNS = {
    "input": ("input_cost_per_token",),
    "output": ("output_cost_per_token",),
    "cached_input": ("cache_read_input_token_cost", "input_cost_per_token_cache_hit"),
    "cache_write": ("cache_creation_input_token_cost",),
    "cache_write_1h": tuple(f"cache_creation_input_token_cost_above_{n}hr" for n in (1, 12)),
}
_TIER = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")


@cache
def _litellm() -> Path:
    """Found without importing it, which takes seconds and reaches for the network."""
    spec = find_spec("litellm")
    assert spec and spec.origin
    return Path(spec.origin).parent


@cache
def _raw_rows() -> dict[str, msgspec.Raw]:
    data = (_litellm() / "model_prices_and_context_window_backup.json").read_bytes()
    return msgspec.json.decode(data, type=dict[str, msgspec.Raw])


@cache
def table() -> dict[str, Listing]:
    """What each row is, by the table's own key. Decoding their prices too would take 15 MB."""
    decode = msgspec.json.Decoder(Listing).decode
    return {key: decode(row) for key, row in _raw_rows().items()}


@cache
def table_version() -> str:
    installed = next(_litellm().parent.glob("litellm-*.dist-info"), None)
    return installed.stem.replace("-", " ") if installed else "litellm"


class Catalog:
    def __init__(self, models: Mapping[str, "ModelSpec"] = {}, spec_name: str = "") -> None:
        self.models = models
        self.spec_name = spec_name

    def entry(self, provider: str, model: str) -> "ModelSpec | None":
        """What the spec says about a model, under its id or under `provider/id`."""
        spellings = (name for name, each in BY_NAME.items() if each.name == canonical(provider))
        names = (*(f"{each}/{model}" for each in (provider, *spellings)), model)
        return next((self.models[name] for name in names if name in self.models), None)

    def facts(
        self, provider: str, model: str, endpoint: str = "", params: Row | None = None
    ) -> ModelFacts:
        own, vendor = self.entry(provider, model), provider_at(endpoint) or canonical(provider)
        # The vendor's list price says nothing about weights that are served here.
        found = None if own and own.local else _find(vendor, model)
        if found and (target := found[1].get("alias_of")) in _raw_rows():
            found = target, msgspec.json.decode(_raw_rows()[target])
        listed = row_facts(*found, params) if found else ModelFacts()
        if own is None:
            return listed
        price = own.price and Price(Rates(**own.price.model_dump()), self.spec_name)
        return ModelFacts(
            price or listed.price,
            own.context or listed.context,
            own.shutdown or listed.shutdown,
            own.successor or listed.successor,
        )


def vendor_of(model: str) -> str:
    """Which of the three large vendors lists this bare id, or empty."""
    return next((each for each in ("openai", "anthropic", "gemini") if _find(each, model)), "")


def _find(vendor: str, model: str) -> tuple[str, Row] | None:
    """The row with exactly this id at the provider in use: others charge other prices for it."""
    rows = _raw_rows()
    if (key := f"{vendor}/{model}") in rows:
        return key, msgspec.json.decode(rows[key])
    if model in rows:
        row = msgspec.json.decode(rows[model])
        # A gateway that answers to one of the table's own keys passes the call on to that vendor.
        if vendor == GENERIC or str(row.get("litellm_provider")).startswith(vendor):
            return model, row
    return None


def row_facts(key: str, row: Row, params: Row | None = None) -> ModelFacts:
    """`params` are a request's, some of which change its price."""
    shutdown = row.get("deprecation_date")
    context = row.get("max_input_tokens")
    return ModelFacts(
        _price(_as_of_today(row), f"{table_version()}: {key}", params or {}),
        int(context) if isinstance(context, int | float) else None,
        date.fromisoformat(shutdown) if shutdown and shutdown[0].isdigit() else None,
        row.get("successor_model"),
    )


def _as_of_today(row: Row) -> Row:
    for change in sorted(row.get("scheduled_pricing", ()), key=itemgetter("effective_at")):
        if change["effective_at"][:10] <= date.today().isoformat():
            row = row | change
    return row


def _price(row: Row, source: str, params: Row) -> Price | None:
    suffix = _SERVICE_TIERS.get(str(params.get("service_tier")).lower(), "")
    factors = row.get("provider_specific_entry", {})
    factor = prod(factors.get(str(params.get(name)), 1) for name in ("speed", "inference_geo"))
    output = row.get("output_cost_per_token")
    # `Usage` counts reasoning as output, so a rate of its own could not be applied.
    if row.get("output_cost_per_reasoning_token", output) != output:
        return None
    if "tiered_pricing" in row:
        bands = [band for band in row["tiered_pricing"] if "range" in band]
        steps = [(int(band["range"][0]), _rates(band, suffix, factor)) for band in bands]
    else:
        above = [tier for key in row if (tier := _TIER.fullmatch(key))]
        steps = [(0, _rates(row, suffix, factor))]
        steps += [(int(tier[2]) * 1000, _rates(row, tier[1] + suffix, factor)) for tier in above]
    tiers = sorted((start, rates) for start, rates in steps if rates)
    if not tiers or len(tiers) < len(steps):
        return None
    return Price(tiers[0][1], source, tuple(tiers[1:]))


def _rates(row: Row, suffix: str, factor: float) -> Rates | None:
    """None where the table gives no rate, or a zero that nobody has verified."""
    per_million = {
        name: round(rate * factor * 1e6, 9)
        for name, columns in _COLUMNS.items()
        for column in reversed(columns)
        if (rate := row.get(column + suffix))
    }
    return Rates(**per_million) if per_million.keys() >= {"input", "output"} else None
