"""One call site of a log, as a migration with its files."""

import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from noworse.core.providers import BY_NAME, canonical
from noworse.harness.scan.alternatives import proposals, remark, replacements
from noworse.harness.scan.deadlines import SUGGESTIONS
from noworse.harness.scan.listings import usual_provider
from noworse.harness.spec.catalog import Catalog
from noworse.logs.call_sites import CallSite
from noworse.logs.chat_cases import HAND_OFF
from noworse.logs.settings import Settings
from noworse.redaction.redactor import Redactor

_FILLER = frozenset("a an and are as at be for i in is it of on the this to you your".split())  # noqa: SIM905
_ANSWER = re.compile(r"final_(result|answer)")
_AT_VERTEX = re.compile(r"(projects/[^/]+/locations/[^/]+/)?publishers/[^/]+/models/")
_FULL_NAME = re.compile(r"(?<=\s)[A-Z][^\W\d_]+(?: [A-Z][^\W\d_]+)+")
_PLACEHOLDER = "{{ value_%d }}"


@dataclass
class ChatDraft:
    """One chat migration of a new spec."""

    name: str
    incumbent: str
    candidates: list[tuple[Any, str]]
    """Each as the spec writes it, with a remark."""
    chat: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    more: dict[str, Any] = field(default_factory=dict)
    """Other keys of the migration."""
    manual: bool = False

    @property
    def models(self) -> list[str]:
        listed = (each if isinstance(each, str) else each["model"] for each, _ in self.candidates)
        return [self.incumbent, *listed]

    def attach(self, key: str, path: str, content: Any) -> None:
        is_text = isinstance(content, str)
        text = content if is_text else json.dumps(content, indent=2, ensure_ascii=False) + "\n"
        self.chat[key], self.files[path] = path, text

    def take(self, settings: Settings) -> None:
        if settings.tools:
            self.attach("tools", f"tools/{self.name}.json", settings.tools)
        if settings.response_format:
            self.attach("schema", f"schemas/{self.name}.json", settings.response_format)
        self.chat["params"] = settings.params


def site_draft(site: CallSite, name: str, incumbent: str, redactor: Redactor) -> ChatDraft:
    draft = ChatDraft(name, incumbent, successors(incumbent))
    if prompt := prompt_of(site, redactor):
        draft.attach("system", f"prompts/{name}.md", prompt)
    settings = site.settings
    tools, schema = redactor.redact(settings.tools), redactor.redact(settings.response_format)
    draft.take(Settings(settings.model, tools, schema, redactor.redact(site.usual_params)))
    if final := _final_tools(site):
        draft.more["tools"] = {tool: {"final": True} for tool in final}
    if site.apis.most_common(1)[0][0] == "responses":
        draft.chat["api"] = "responses"
    return draft


def _final_tools(site: CallSite) -> list[str]:
    """A tool that must be called is the answer, or else the model could never end its turn."""
    names = [str(tool["function"].get("name")) for tool in site.settings.tools or ()]
    ending = [name for name in names if HAND_OFF.match(name) or _ANSWER.match(name)]
    match site.usual_params.get("tool_choice"):
        case {"function": {"name": forced}}:
            return [name for name in names if name == forced or name in ending]
        case "required" if len(names) == 1:
            return names
    return ending


def prompt_of(site: CallSite, redactor: Redactor) -> str:
    """The file will be committed, so a secret or an address is left to the cases, as a value."""
    parts = [piece for part in site.prompt for piece in _around_finds(part, redactor)]
    # A stray mark at either end belongs to the text that varies there.
    worded = [n for n, part in enumerate(parts) if re.search(r"\w", part)]
    if not worded:
        return ""
    first, *others = parts[worded[0] : worded[-1] + 1]
    return "".join([first, *(_PLACEHOLDER % n + part for n, part in enumerate(others, 1))]).strip()


def _around_finds(text: str, redactor: Redactor) -> Iterator[str]:
    at = 0
    for find in sorted(redactor.finds(text)):
        if find[0] > at:
            yield text[at : find[0]]
        at = max(at, find[1])
    yield text[at:]


def site_title(site: CallSite, redactor: Redactor) -> str:
    """Words by which its owner knows it. They go into the spec, so what may be a name does not."""
    named = (site.settings.response_format or {}).get("json_schema", {}).get("name", "result")
    tools = " ".join(str(tool["function"].get("name")) for tool in site.settings.tools or ())
    prompt = re.sub(r"\{\{ value_\d+ \}\}", "", prompt_of(site, redactor))
    own = "" if named == "result" else str(named)
    return _FULL_NAME.sub("...", prompt or redactor.redact(site.opening)) or own or tools


def short_name(title: str) -> str:
    bare = unicodedata.normalize("NFKD", title[:200]).encode("ascii", "ignore").decode()
    words = re.findall(r"[a-z][a-z\d]*", bare.lower())
    return "_".join([word for word in words if word not in _FILLER][:3])[:40] or "chat"


def model_id(provider: str, model: str) -> str:
    """As a spec writes it. An id that nobody lists is taken to be served in OpenAI's format."""
    if path := _AT_VERTEX.match(model):
        return f"vertex_ai/{model[path.end() :]}"
    model = model.removeprefix("models/")
    if (provider := canonical(provider)) in BY_NAME:
        return f"{provider}/{model.removeprefix(f'{provider}/')}"
    if "/" in model and model.partition("/")[0] in BY_NAME:
        return model
    usual = usual_provider(model)
    return f"{usual if usual in BY_NAME else 'openai'}/{model}"


def successors(incumbent: str) -> list[tuple[Any, str]]:
    provider, _, model = incumbent.partition("/")
    if found := proposals(provider, model):
        return list(found.items())
    # Nothing is cheaper and nothing is ending, so the nearest in price are left to try.
    catalog = Catalog()
    names = replacements(provider, model, catalog, date.today(), only_cheaper=False)
    reachable = [name for name in names if name.partition("/")[0] in BY_NAME][:SUGGESTIONS]
    return [(name, remark(catalog.facts(*name.partition("/")[::2]))) for name in reachable]
