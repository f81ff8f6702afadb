"""The second price table: genai-prices, as installed, with a model's rates as a row of litellm's.

Loading it costs more CPU than a small run, so each answer is kept on disk for the day.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zlib import crc32

import msgspec

from noworse.core.errors import NoworseError
from noworse.files.cache import cache_folder
from noworse.files.text import write_atomically
from noworse.harness.spec.prices import Row

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice


_PROVIDERS = {
    "gemini": "google",
    "vertex_ai": "google",
    "bedrock": "aws",
    "xai": "x-ai",
    "together_ai": "together",
    "fireworks_ai": "fireworks",
    "moonshot": "moonshotai",
}
_INPUT = "input_cost_per_token"
_COLUMNS = {
    "input_mtok": _INPUT,
    "output_mtok": "output_cost_per_token",
    "output_reasoning_mtok": "output_cost_per_reasoning_token",
    "cache_read_mtok": "cache_read_input_token_cost",
    "cache_write_mtok": "cache_creation_input_token_cost",
    "cache_write_1h_mtok": "cache_creation_input_token_cost_above_1hr",
}
_SERVICE_TIERS = ("priority", "flex", "ultrafast")
_SNAPSHOT = re.compile(r"(-latest|[-@]\d{8}|-\d{4}-\d\d-\d\d|-00\d)?(-v\d+)?(:\d+)?$")


class _Kept(msgspec.Struct):
    stamp: str
    rows: dict[str, Row | None] = {}


@cache
def installed(package: str) -> str:
    """Its name and version, found without importing it."""
    spec = find_spec(package)
    folders = (
        Path(spec.origin).parents[1].glob(f"{package}-*.dist-info") if spec and spec.origin else ()
    )
    found = next(iter(folders), None)
    return (found.stem.replace("-", " ") if found else package).replace("_", "-")


def listed_row(vendor: str, model: str) -> Row | None:
    """Today's rates of exactly this model at this provider, with its name there under `id`."""
    path = cache_folder() / "genai-prices.json"
    kept, key = _kept(path, date.today()), f"{vendor}/{model}"
    if key not in kept.rows:
        kept.rows[key] = _look_up(_PROVIDERS.get(vendor, vendor), model.lower())
        with suppress(NoworseError):
            write_atomically(path, msgspec.json.encode(kept))
    return kept.rows[key]


@cache
def _kept(path: Path, today: date) -> _Kept:
    # Another install of noworse may share the folder, and read the table in another way.
    stamp = f"{installed('genai_prices')} {today} {crc32(Path(__file__).read_bytes())}"
    with suppress(OSError, ValueError):
        if (kept := msgspec.json.decode(path.read_bytes(), type=_Kept)).stamp == stamp:
            return kept
    return _Kept(stamp)


def _look_up(provider_id: str, name: str) -> Row | None:
    # Its own data, and not the snapshot, which an app may have set to be fetched.
    from genai_prices.data import providers

    provider = next((each for each in providers if each.id == provider_id), None)
    model = provider and provider.find_model(name, all_providers=providers)
    if not (model and _is_exactly(model, name)):
        return None
    # Where the price follows the time of day, traffic cannot count on the cheap hours.
    hours = (datetime.combine(date.today(), time(hour), UTC) for hour in range(24))
    rows = (_row(model, moment) for moment in hours)
    return max(rows, key=lambda row: row.get("output_cost_per_token", 0))


def _is_exactly(model: "ModelInfo", name: str) -> bool:
    """The table also matches by prefix, which would give a new model its forerunner's price."""
    stems = (name, _SNAPSHOT.sub("", name, count=1))
    written = _spellings(model.match)
    spellings = tuple(_SNAPSHOT.sub("", each, count=1).rstrip("-@") for each in written)
    return any(stem.endswith(spellings) for stem in stems) or not model.is_match(f"{name}-other")


def _spellings(clause: Any) -> Iterator[str]:
    for value in vars(clause).values():
        if isinstance(value, str):
            yield value.lower()
        else:
            yield from (text for inner in value for text in _spellings(inner))


def _row(model: "ModelInfo", moment: datetime) -> Row:
    row = {"id": model.id, **dict(_columns(model.get_prices(moment), ""))}
    for tier in _SERVICE_TIERS:
        if any(each.when == {"service_tier": tier} for each in model.price_variants or ()):
            row.update(_columns(model.get_prices(moment, {"service_tier": tier}), f"_{tier}"))
    fast = dict(_columns(model.get_prices(moment, {"speed": "fast"}), "")).get(_INPUT)
    if fast and fast != row.get(_INPUT, fast):
        row["provider_specific_entry"] = {"fast": round(fast / row[_INPUT], 9)}
    return row


def _columns(prices: "ModelPrice", suffix: str) -> Iterator[tuple[str, Any]]:
    rates = {column: rate for key, column in _COLUMNS.items() if (rate := vars(prices).get(key))}
    starts = {tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())}
    for column, rate in rates.items():
        steps = [(0, getattr(rate, "base", rate))]
        steps += [(tier.start, tier.price) for tier in getattr(rate, "tiers", ())]
        for start in (0, *starts):
            above = f"_above_{round(start / 1000)}k_tokens" if start else ""
            yield column + above + suffix, float(max(s for s in steps if s[0] <= start)[1] / 10**6)
