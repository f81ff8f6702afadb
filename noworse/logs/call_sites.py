"""Logged requests by call site: the same model, tools, schema and constant prompt text."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from noworse.core.messages import Message, as_text
from noworse.logs.chat_cases import system_count, system_text
from noworse.logs.constant_text import ConstantText
from noworse.logs.entries import AS_SENT, LoggedCall, Skip
from noworse.logs.importer import conversation
from noworse.logs.normalize import normalised
from noworse.logs.settings import Settings, settings_of, unread_settings

MOST_PROMPTS = 50
"""With the same tools and schema. Each new text is compared with all of them."""

_SNAPSHOT = re.compile(r"([-@]\d{4}-?\d\d-?\d\d|-\d{3,4}|-latest)$")
_FEWEST_OF_A_MODEL = 10
"""Fewer requests to another model are a fallback or a trial, and could give no verdict."""
_FILLED_IN = {"enum": list, "description": str}
"""What apps put into a tool or a schema anew for each request, such as the seats that are free."""
_OPENING = re.compile(r"\s*((?:\S+\s+){,3}?\S+:(?=\s)|(?:\S+\s+){3}\S+)")
_MOST_KINDS = 1000
_FEWEST_OF_AN_OPENING, _MOST_OPENINGS, _TEMPLATED = 5, 10, 0.9

_Place = tuple[bytes, tuple[str, ...], str]
"""Tools and schema, the constant parts of the prompt, and the opening."""


class SiteRequest(NamedTuple):
    key: bytes
    """Its tools and schema, without what is filled in."""
    system: str
    opening: str
    """The first words of its first message, where an app with no system prompt has its own."""
    settings: Settings
    lacks_tools: bool
    """Whether it was offered tools that its tracer did not log."""


@dataclass(eq=False)
class CallSite:
    settings: Settings
    """Of its first request. A case whose tools or schema differ from them has its own."""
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
        self.apis["responses" if is_responses and call.layout in AS_SENT else "chat"] += 1

    @property
    def usual_params(self) -> dict[str, Any]:
        return msgspec.json.decode(self.params.most_common(1)[0][0], type=dict[str, Any])


def site_request(call: LoggedCall) -> SiteRequest:
    """Raises `Skip` for a request that cannot be sent again."""
    if not (messages := normalised(conversation(call), set())):
        raise Skip("has no input")
    settings = settings_of(call.fields)
    had_tools = "tool_choice" in settings.params or any("tool_calls" in m for m in messages)
    is_whole = call.layout in AS_SENT and settings.model
    lacks_tools = had_tools and settings.tools is None and not is_whole
    start = system_count(messages)
    system = system_text(messages[0]["content"]).replace("\r\n", "\n").strip() if start else ""
    tools = sorted(settings.tools or (), key=lambda tool: str(tool["function"].get("name")))
    key = _outline(msgspec.json.encode([tools, settings.response_format], order="sorted"))
    return SiteRequest(key, system, "" if system else _opening(messages[0]), settings, lacks_tools)


class CallSites:
    """`learn` every request and `settle`, which shows what is constant. Then `count_model` of
    every request, and only then ask for a `site_of`."""

    def __init__(self) -> None:
        self._prompts: dict[bytes, list[ConstantText]] = {}
        self._openings: dict[bytes, Counter[str]] = {}
        self._models: dict[_Place, Counter[str]] = {}
        self._sites: dict[tuple[_Place, str], CallSite] = {}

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

    def count_model(self, request: SiteRequest) -> None:
        if model := _family(request):
            self._models.setdefault(self._place(request), Counter())[model] += 1

    def site_of(self, request: SiteRequest) -> CallSite:
        """Each model has its own: to match a small one says nothing of a large one's requests."""
        place, model = self._place(request), _family(request)
        models = self._models.get(place)
        if models and models[model] < _FEWEST_OF_A_MODEL:
            model = models.most_common(1)[0][0]
        if (place, model) not in self._sites:
            self._sites[place, model] = CallSite(request.settings, list(place[1]), place[2])
        return self._sites[place, model]

    def _place(self, request: SiteRequest) -> _Place:
        """Prompts past the most that are told apart share one site, and each case has its own."""
        prompt = _best(self._prompts.get(request.key, []), request.system)
        parts = prompt.parts if prompt else []
        opening = request.opening if request.opening in self._openings.get(request.key, ()) else ""
        return request.key, tuple(parts), opening

    @property
    def found(self) -> list[CallSite]:
        return sorted(self._sites.values(), key=lambda site: -site.requests)


@lru_cache(maxsize=_MOST_KINDS)
def _outline(encoded: bytes) -> bytes:
    return msgspec.json.encode(_emptied(msgspec.json.decode(encoded)))


def _emptied(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: _emptied(v) for k, v in value.items() if type(v) is not _FILLED_IN.get(k)}
    return list(map(_emptied, value)) if isinstance(value, list) else value


def _family(request: SiteRequest) -> str:
    """An alias and its dated snapshots are one model."""
    return _SNAPSHOT.sub("", (request.settings.model or "").rpartition("/")[2])


def _best(known: list[ConstantText], text: str) -> ConstantText | None:
    return max((each for each in known if each.stands_in(text)), key=len, default=None)


def _opening(message: Message) -> str:
    found = _OPENING.match(as_text(message["content"])[:200])
    return found[1] if found else ""


def _provider(call: LoggedCall) -> str:
    keys = ("provider", "custom_llm_provider", "gen_ai.provider.name", "llm.provider")
    return next((name for key in keys if isinstance(name := call.source.get(key), str)), "")
