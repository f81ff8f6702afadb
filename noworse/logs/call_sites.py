"""Logged requests by call site: the same tools, schema and constant text of the prompt."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from noworse.core.messages import Message, as_text
from noworse.logs.chat_cases import system_text
from noworse.logs.constant_text import ConstantText
from noworse.logs.entries import LoggedCall, Skip
from noworse.logs.importer import conversation
from noworse.logs.normalize import normalised
from noworse.logs.settings import Settings, settings_of, unread_settings

MOST_PROMPTS = 50
"""With the same tools and schema. Each new text is compared with all of them."""

_AS_SENT = ("chat", "batch")
_OPENING = re.compile(r"\s*((?:\S+\s+){,3}?\S+:(?=\s)|(?:\S+\s+){3}\S+)")
_MOST_KINDS = 1000
_FEWEST_OF_AN_OPENING, _MOST_OPENINGS, _TEMPLATED = 5, 10, 0.9


class SiteRequest(NamedTuple):
    key: bytes
    """Its tools and schema."""
    system: str
    opening: str
    """The first words of its first message, where an app with no system prompt has its own."""
    settings: Settings
    lacks_tools: bool
    """Whether it was offered tools that its tracer did not log."""


@dataclass(eq=False)
class CallSite:
    settings: Settings
    """Of its first request. The tools and schema are those of all."""
    prompt: list[str]
    """The constant parts of its system prompt."""
    opening: str = ""
    requests: int = 0
    models: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By provider, which few logs name, and id."""
    params: Counter[bytes] = field(default_factory=Counter)
    apis: Counter[str] = field(default_factory=Counter)
    lacks_tools: bool = False
    unread: set[str] = field(default_factory=set)

    def count(self, call: LoggedCall, request: SiteRequest) -> None:
        settings = request.settings
        self.requests += 1
        self.lacks_tools |= request.lacks_tools
        self.unread.update(unread_settings(call.fields))
        if settings.model:
            self.models[_provider(call), settings.model] += 1
        params = msgspec.json.encode(settings.params, order="sorted")
        if params in self.params or len(self.params) < _MOST_KINDS:
            self.params[params] += 1
        is_responses = "input" in call.fields and "messages" not in call.fields
        self.apis["responses" if is_responses and call.layout in _AS_SENT else "chat"] += 1

    @property
    def usual_params(self) -> dict[str, Any]:
        return msgspec.json.decode(self.params.most_common(1)[0][0], type=dict[str, Any])


def site_request(call: LoggedCall) -> SiteRequest:
    """Raises `Skip` for a request that cannot be sent again."""
    if not (messages := normalised(conversation(call), set())):
        raise Skip("has no input")
    settings = settings_of(call.fields)
    had_tools = "tool_choice" in settings.params or any("tool_calls" in m for m in messages)
    is_whole = call.layout in _AS_SENT and settings.model
    lacks_tools = had_tools and settings.tools is None and not is_whole
    start = next((n for n, message in enumerate(messages) if message["role"] != "system"), 0)
    system = system_text(messages[0]["content"]).replace("\r\n", "\n").strip() if start else ""
    tools = sorted(settings.tools or (), key=lambda tool: str(tool["function"].get("name")))
    key = msgspec.json.encode([tools, settings.response_format], order="sorted")
    return SiteRequest(key, system, "" if system else _opening(messages[0]), settings, lacks_tools)


class CallSites:
    """`learn` every request first. Only then is it known what is constant, for `site_of`."""

    def __init__(self) -> None:
        self._prompts: dict[bytes, list[ConstantText]] = {}
        self._openings: dict[bytes, Counter[str]] = {}
        self._sites: dict[tuple[bytes, tuple[str, ...], str], CallSite] = {}

    def learn(self, request: SiteRequest) -> None:
        if not (text := request.system):
            openings = self._openings.setdefault(request.key, Counter())
            is_kept = request.opening in openings or len(openings) < _MOST_KINDS
            openings[request.opening if is_kept else ""] += 1
            return
        known = self._prompts.setdefault(request.key, [])
        if found := _best(known, text):
            found.count(text)
        elif len(known) < MOST_PROMPTS and not any(each.absorb(text) for each in known):
            known.append(ConstantText(text))

    def settle(self) -> None:
        for key, known in self._prompts.items():
            self._prompts[key] = [prompt for each in known for prompt in each.separated()]
        for key, openings in self._openings.items():
            usual = openings.most_common(_MOST_OPENINGS)
            often = Counter({text: n for text, n in usual if text and n >= _FEWEST_OF_AN_OPENING})
            # People's own questions begin alike too, but not nearly all of them.
            is_templated = often.total() >= _TEMPLATED * openings.total() and len(often) > 1
            self._openings[key] = often if is_templated else Counter()

    def site_of(self, request: SiteRequest) -> CallSite:
        """Prompts past the most that are told apart share one site, and each case has its own."""
        prompt = _best(self._prompts.get(request.key, []), request.system)
        parts = prompt.parts if prompt else []
        opening = request.opening if request.opening in self._openings.get(request.key, ()) else ""
        key = request.key, tuple(parts), opening
        if key not in self._sites:
            self._sites[key] = CallSite(request.settings, parts, opening)
        return self._sites[key]

    @property
    def found(self) -> list[CallSite]:
        return sorted(self._sites.values(), key=lambda site: -site.requests)


def _best(known: list[ConstantText], text: str) -> ConstantText | None:
    return max((each for each in known if each.stands_in(text)), key=len, default=None)


def _opening(message: Message) -> str:
    found = _OPENING.match(as_text(message["content"])[:200])
    return found[1] if found else ""


def _provider(call: LoggedCall) -> str:
    keys = ("provider", "custom_llm_provider", "gen_ai.provider.name", "llm.provider")
    return next((name for key in keys if isinstance(name := call.source.get(key), str)), "")
