"""The line of the spec that gives a model more tokens, under the name that it knows."""

from collections.abc import Mapping
from typing import Any

from noworse.harness.providers.model_rules import CAPS

TIGHT = 1024
"""Tokens. Reasoning alone often takes more."""
_ROOMY = 8000
_SECTIONS = {"generationConfig": "maxOutputTokens", "inference_configuration": "max_tokens"}
"""Where BAML's clients for Google and Bedrock keep the limit. `max_tokens` reaches it."""


def more_room(params: Mapping[str, Any], context: int | None = None) -> dict[str, int]:
    """The `params` that raise the limit among these. With none, a client's own default applies."""
    limits = {name: params.get(name) for name in CAPS if name in params}
    for section, key in _SECTIONS.items():
        if isinstance(inner := params.get(section), dict) and key in inner:
            limits["max_tokens"] = inner[key]
    name, limit = next(iter(limits.items()), ("max_tokens", None))
    now = limit if isinstance(limit, int) else _ROOMY
    wanted = max(2 * now, _ROOMY)
    # Some servers refuse a limit that leaves no room for the prompt.
    return {name: min(wanted, max(context // 2, now + 1)) if context else wanted}
