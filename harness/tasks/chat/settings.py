"""The parameters, endpoint and cache mark that one model of a chat workflow gets."""

from typing import Any

from noworse.core.bundles import Api
from noworse.core.errors import InputError, Where
from noworse.core.providers import BY_NAME
from noworse.harness.providers.abilities import OPENAI_HOSTS
from noworse.harness.providers.model_rules import Adapted, adapt
from noworse.harness.providers.routes import Route
from noworse.harness.spec.migration import CandidateSpec
from noworse.harness.tasks.chat.definition import ChatDefinition

_MARKS_CACHE = ("anthropic", "bedrock", "vertex_ai", "openrouter", "openai-generic")


def adapted_for(
    chat: ChatDefinition, choice: CandidateSpec, route: Route, beside_incumbent: bool, where: Where
) -> Adapted:
    """The incumbent is what production sends, so nothing of it is changed."""
    vendor, tools = route.vendor, bool(chat.tools)
    has_responses = BY_NAME[route.provider].wire == "openai"
    if choice.api == "responses" and not has_responses:
        raise InputError(f"`{choice.model}` has no Responses API.", "Remove `api`.", where)
    inherits = has_responses and (beside_incumbent or vendor in OPENAI_HOSTS)
    api: Api = choice.api or (chat.api if inherits else "chat")
    if choice is chat.incumbent:
        return adapt(vendor, route.model, {}, tools=tools, own=chat.params, api=api, keep_api=True)
    own, keep = choice.params, bool(choice.api)
    return adapt(vendor, route.model, chat.params, tools=tools, own=own, api=api, keep_api=keep)


def cache_for(chat: ChatDefinition, choice: CandidateSpec, route: Route) -> str:
    """Other vendors cache by themselves, and reject the mark."""
    wanted = chat.cache if choice.cache is None else choice.cache
    is_claude = route.provider == "anthropic" or "claude" in route.model
    if not (wanted and chat.prompt and is_claude and route.provider in _MARKS_CACHE):
        return ""
    return "5m" if wanted is True else wanted


def system_content(text: str, cache: str) -> str | list[dict[str, Any]]:
    """The mark covers the tools too, since they come before the system prompt."""
    if not cache:
        return text
    life = {"ttl": cache} if cache != "5m" else {}
    return [{"type": "text", "text": text, "cache_control": {"type": "ephemeral", **life}}]
