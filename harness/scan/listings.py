"""The price table read the other way round: which providers list an id, and what they say."""

import re
from functools import cache

from noworse.core.models import ModelFacts
from noworse.core.providers import canonical
from noworse.harness.spec.catalog import Catalog, Listing, table

SNAPSHOT = r"[-@](\d{4}-\d\d-\d\d|\d{8}|\d{4}|00\d)"
"""The ending that makes an id name one fixed model."""

# Resellers keep listing a closed model after its maker has dropped it, so they say nothing of it.
_MAKERS = {
    "vertex_ai": r"claude-.*@",
    "azure": r"gpt-35-",
    "openai": r"(ft:)?(gpt-(?!oss)|chatgpt-|o\d|text-embedding-(3|ada)|dall-e|whisper-1|tts-1)",
    "anthropic": r"claude-",
    "gemini": r"gemini-",
    "xai": r"grok-",
    "mistral": r"(open-)?(mistral|ministral|magistral|codestral|devstral|pixtral)-(?!7b)",
    "deepseek": r"deepseek-(chat|coder|reasoner)$",
    "cohere": r"command-",
    "perplexity": r"sonar",
}


@cache
def table_provider(provider: str) -> str:
    """One name for a provider, whether BAML, a prefix or a section of the table spelled it."""
    provider = canonical(provider).removeprefix("text-completion-")
    return re.sub(r"(-\w+[-_]models|_converse|_chat)$", "", provider)


def split_key(key: str) -> tuple[str, str]:
    """The provider and the id that one of the table's keys stands for."""
    prefix, slash, rest = key.partition("/")
    provider = table_provider(table().get(key, {}).get("litellm_provider") or prefix)
    return provider, rest if slash and table_provider(prefix) == provider else key


@cache
def listings() -> dict[str, dict[str, Listing]]:
    """Rows by id, then by provider."""
    index: dict[str, dict[str, Listing]] = {}
    for key, row in table().items():
        # The table's other entries describe its own format.
        if key != "sample_spec" and row.keys() & {"litellm_provider", "alias_of"}:
            provider, model = split_key(key)
            # An alias with no prefix names no provider, so it has that of its target.
            if "litellm_provider" not in row and "/" not in key:
                provider = split_key(row["alias_of"])[0]
            index.setdefault(model, {})[provider] = row
    return index


@cache
def providers() -> frozenset[str]:
    return frozenset(provider for rows in listings().values() for provider in rows)


def maker(model: str) -> str | None:
    return next((name for name, ids in _MAKERS.items() if re.match(ids, model)), None)


def usual_provider(model: str) -> str | None:
    """Who serves an id when nothing else says: its maker, or the only provider that lists it."""
    if provider := maker(model):
        return provider
    listed = list(listings().get(model, ()))
    if "bedrock" in listed:
        return "bedrock"
    return listed[0] if len(listed) == 1 else None


def known_facts(provider: str | None, model: str, catalog: Catalog) -> ModelFacts | None:
    """None when neither the table nor the spec knows this id at this provider."""
    provider = provider or ""
    if catalog.entry(provider, model):
        return catalog.facts(provider, model)
    # A fine-tune is `ft:BASE:owner:suffix:id`, and ends with its base.
    base = ":".join(model.split(":")[:2]) if model.startswith("ft:") else model
    row = listings().get(base, {}).get(provider)
    if row is None:
        return None
    return catalog.facts(*(split_key(row["alias_of"]) if "alias_of" in row else (provider, base)))


def listed_provider(provider: str, model: str) -> str:
    """The table's provider; behind a gateway that it does not know, the model's usual one."""
    vendor = table_provider(provider)
    return vendor if vendor in providers() else usual_provider(model) or vendor
