"""Whether a request has its model reason, and how much."""

from collections.abc import Mapping
from typing import Any

from noworse.harness.providers.abilities import Abilities

Params = Mapping[str, Any]

_THINKING_BUDGETS = {"medium": 2048, "high": 4096, "xhigh": 8192, "max": 16384}
"""What litellm asks of an older Claude for each effort."""
_LEAST_THINKING_BUDGET = 1024


def effort_of(params: Params) -> Any:
    section = params.get("reasoning")
    nested = section.get("effort") if isinstance(section, dict) else None
    return params.get("reasoning_effort") or nested


def is_reasoning(model: Abilities, params: Params) -> bool:
    """Of one of OpenAI's models."""
    effort = effort_of(params) or model.row.get("default_reasoning_effort")
    return model.reasons and (effort != "none" or model.lacks("none_reasoning_effort"))


def thinks(model: Abilities, params: Params) -> bool:
    if model.family == "openai":
        return is_reasoning(model, params)
    match params.get("thinking"), effort_of(params):
        case ({"type": "disabled"}, _) | (None, "none"):
            return False
        case None, None:
            gemini = model.family == "gemini" and model.row.get("supports_reasoning")
            return bool(gemini or model.row.get("thinking_on_by_default"))
    return bool(model.family)


def thinking_budget(model: Abilities, params: Params) -> int:
    """Claude's, where it has one."""
    match params.get("thinking"):
        case {"type": "enabled", "budget_tokens": int(budget)}:
            return budget
    if effort_of(params) in (None, "none") or model.row.get("supports_adaptive_thinking"):
        return 0
    return _THINKING_BUDGETS.get(str(effort_of(params)), _LEAST_THINKING_BUDGET)
