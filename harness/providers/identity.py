"""Whether a reply is the asked model's own, and new: a gateway may fall back, or keep a cache."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from noworse.harness.spec.catalog import Catalog, table_keys

_CACHE_HEADERS = (
    "x-openrouter-cache-status",
    "cf-aig-cache-status",
    "helicone-cache",
    "x-portkey-cache-status",
)
_ID = re.compile(
    r"(?:[a-z]+\.)*(.*?)(?:-(?:preview|exp))?"
    r"(?:[-@](\d{4}-\d\d-\d\d|\d{8}|\d\d-\d\d|\d{3,4}))?(?:-v\d+:\d+)?(?::[a-z]+)?",
    re.DOTALL,
)
"""A model's name and its snapshot, without Bedrock's region and version or OpenRouter's variant."""


def is_cached(headers: Mapping[str, str]) -> bool:
    hit = any("hit" in headers.get(name, "").lower() for name in _CACHE_HEADERS)
    return hit or "x-litellm-cache-key" in headers


def fell_back(headers: Mapping[str, str]) -> bool:
    return headers.get("x-litellm-attempted-fallbacks", "0") != "0"


class Identity(NamedTuple):
    own: tuple[str, ...]
    """The names that a bundle's replies may bear."""
    declared: tuple[str, ...]
    """Every model in the spec."""

    def is_another(self, name: str) -> bool:
        """A name that is no known model, such as a path to weights, shows nothing."""
        return _is_another(self, name)


def identity_of(catalog: Catalog, provider: str, model: str) -> Identity:
    """A bundle's `model` joins the members of a round-robin client."""
    asked = model.split(" + ")
    entries = filter(None, (catalog.entry(provider, one) for one in asked))
    aliases = [name for entry in entries for name in entry.answers_as]
    return Identity((*asked, *aliases), tuple(catalog.models))


@lru_cache(maxsize=256)
def _is_another(identity: Identity, name: str) -> bool:
    if any(own.endswith("latest") or _same(own, name) for own in identity.own):
        return False
    return _bare(name) in map(_bare, identity.declared) or _bare(name) in _listed()


@cache
def _listed() -> frozenset[str]:
    return frozenset(map(_bare, table_keys()))


def _same(one: str, other: str) -> bool:
    (name, snapshot), (other_name, other_snapshot) = _parts(one), _parts(other)
    undated = not (snapshot and other_snapshot)
    return name == other_name and (undated or snapshot == other_snapshot)


def _parts(model: str) -> tuple[str, str]:
    parts = _ID.fullmatch(_bare(model))
    assert parts
    # OpenAI's id for a generation, such as gpt-5.6, stands for its Sol model.
    name = re.sub(r"^(gpt-[\d-]+)-sol$", r"\1", re.sub(r"[._]", "-", parts[1]))
    return name, (parts[2] or "").replace("-", "")


def _bare(model: str) -> str:
    return model.rpartition("/")[2].lower()[:200]
