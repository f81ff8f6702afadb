"""Prices, context limits and end dates: two installed tables, under the spec's `models:`."""

import mmap
from collections.abc import Iterable, Mapping
from datetime import date
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, TypeVar

import msgspec
from msgspec import structs

from noworse.core.models import ModelFacts, Price, Rates
from noworse.core.providers import BY_NAME, GENERIC, canonical, provider_at
from noworse.harness.spec.genai_table import installed, listed_row
from noworse.harness.spec.prices import Row, cross_checked, price_of

if TYPE_CHECKING:
    from noworse.harness.spec.migration import ModelSpec

_T = TypeVar("_T")


class Listing(TypedDict, total=False):
    litellm_provider: str
    alias_of: str
    mode: str
    deprecation_date: str


@cache
def _litellm() -> Path:
    """Found without importing it, which takes seconds and reaches for the network."""
    spec = find_spec("litellm")
    assert spec and spec.origin
    return Path(spec.origin).parent


@cache
def _mapped() -> mmap.mmap:
    with (_litellm() / "model_prices_and_context_window_backup.json").open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _by_key(row: type[_T]) -> dict[str, _T]:
    rows = msgspec.json.decode(data := _mapped(), type=dict[str, row])  # type: ignore[valid-type]
    # A run reads a few rows of these megabytes, and the system fetches those again.
    if hasattr(data, "madvise"):
        data.madvise(mmap.MADV_DONTNEED)
    return rows


@cache
def _raw_rows() -> dict[str, msgspec.Raw]:
    return _by_key(msgspec.Raw)


@cache
def table() -> dict[str, Listing]:
    """What each row is, by the table's own key. Decoding their prices too would take 15 MB."""
    return _by_key(Listing)


def table_keys() -> Iterable[str]:
    return _raw_rows().keys()


def table_version() -> str:
    return installed("litellm")


class Catalog:
    def __init__(
        self,
        models: Mapping[str, "ModelSpec"] = {},
        spec_name: str = "",
        *,
        both_tables: bool = True,
    ) -> None:
        self.models = models
        self.spec_name = spec_name
        self._both_tables = both_tables

    def entry(self, provider: str, model: str) -> "ModelSpec | None":
        """What the spec says about a model, under its id or under `provider/id`."""
        spellings = (name for name, each in BY_NAME.items() if each.name == canonical(provider))
        names = (*(f"{each}/{model}" for each in (provider, *spellings)), model)
        return next((self.models[name] for name in names if name in self.models), None)

    def embedding_rate(self, provider: str, model: str) -> float | None:
        """USD a token. The table's rows for these have no rate for output, and so no `Price`."""
        if price := self.facts(provider, model).price:
            return price.rates.input / 1e6
        found = _find(canonical(provider), model)
        return (found[1].get("input_cost_per_token") or None) if found else None

    def facts(
        self, provider: str, model: str, endpoint: str = "", params: Row | None = None
    ) -> ModelFacts:
        own, vendor = self.entry(provider, model), provider_at(endpoint) or canonical(provider)
        # The vendor's list price says nothing about weights that are served here.
        found = None if own and own.local else _resolved(vendor, model)
        listed = row_facts(*found, params) if found else ModelFacts()
        if self._both_tables and not (own and (own.price or own.local)):
            listed = _with_second_table(listed, found, vendor, model, params or {})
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


def row_of(vendor: str, model: str) -> Row:
    """All that the table says of a model, or of the one that it is an alias of."""
    return found[1] if (found := _resolved(vendor, model)) else {}


def _resolved(vendor: str, model: str) -> tuple[str, Row] | None:
    """The model's row, with its key. For an alias, that of the model that it stands for."""
    found = _find(vendor, model)
    if found and (target := found[1].get("alias_of")) in _raw_rows():
        return target, msgspec.json.decode(_raw_rows()[target])
    return found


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


def _with_second_table(
    facts: ModelFacts, found: tuple[str, Row] | None, vendor: str, model: str, params: Row
) -> ModelFacts:
    key, row = found or ("", {})
    if vendor == GENERIC:
        vendor = str(row.get("litellm_provider", "")).partition("-")[0].removesuffix("_converse")
    # For an alias, `key` is the model that the first table takes it to be.
    names = (name.removeprefix(f"{vendor}/") for name in (model, key) if name and vendor)
    if not (second := next(filter(None, (listed_row(vendor, name) for name in names)), None)):
        return facts
    sources = f"{table_version()}: {key}", f"{installed('genai_prices')}: {second['id']}"
    return structs.replace(facts, price=cross_checked((row, second), sources, params))


def row_facts(key: str, row: Row, params: Row | None = None) -> ModelFacts:
    """`params` are a request's, some of which change its price."""
    shutdown = row.get("deprecation_date")
    context = row.get("max_input_tokens")
    return ModelFacts(
        price_of(row, f"{table_version()}: {key}", params or {}),
        int(context) if isinstance(context, int | float) else None,
        date.fromisoformat(shutdown) if shutdown and shutdown[0].isdigit() else None,
        row.get("successor_model"),
    )
