"""promptfoo's providers, as models with their settings."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from noworse.core.errors import InputError
from noworse.core.providers import BY_NAME, canonical
from noworse.files.yaml_tree import read_yaml, untyped
from noworse.logs import settings
from noworse.logs.entries import Skip
from noworse.logs.promptfoo_output import Form
from noworse.logs.promptfoo_prompts import FILE
from noworse.logs.requests import SYSTEM_KEYS

_SPELLINGS = {
    "vertex": "vertex_ai",
    "azureopenai": "azure",
    "togetherai": "together_ai",
    "fireworks": "fireworks_ai",
}
_ID = re.compile(r"(\w+):(?:(chat|messages|responses|converse):)?(.+)")
_NO_CHAT = re.compile(
    r"(image|video|live|realtime|assistant|completion|embeddings?|moderation|agents?|kb)(:|$)"
)
_ADDRESSES = ("apiBaseUrl", "apiHost", "baseUrl")
_DATA = (".json", ".yaml", ".yml")
_USED = {*settings.KEYS, *SYSTEM_KEYS, "reasoning", "apiKey"}
_OWN_OUTPUT = {"functionToolCallbacks", "mcp"}
"""With these, the output is what some code made of the reply."""
_NEVER_PARSED = ("gemini", "vertex_ai", "bedrock", "mistral", "ollama")
_NOVA = re.compile(r"bedrock/(\w+\.)?amazon\.nova-(micro|lite|pro|premier)")
_CALL_FORMS: dict[str, Form | None] = {
    "bedrock:converse": "anthropic",
    "ollama:chat": "ollama",
    "anthropic": "anthropic",
    "gemini": "gemini",
    "vertex_ai": "gemini",
    "bedrock": None,
    "ollama": None,
}


class Provider(NamedTuple):
    model: str
    config: dict[str, Any]
    api: str = ""
    """As in `openai:responses:MODEL`."""
    names: tuple[str, ...] = ()
    """What a test may call it. One that only `--model` names has none."""
    has_own_prompts: bool = False

    @property
    def responses(self) -> bool:
        return self.api == "responses"

    @property
    def is_nova(self) -> bool:
        """Outside Converse, promptfoo talks to these in a format of their own."""
        return not self.api and bool(_NOVA.match(self.model))

    @property
    def inlines_images(self) -> bool:
        return bool(self.names) and self.model.startswith(("gemini/", "vertex_ai/gemini"))

    @property
    def unused(self) -> list[str]:
        return sorted(self.config.keys() - _USED) + ["prompts"] * self.has_own_prompts

    def output_form(self, own: dict[str, Any]) -> Form | None:
        """Of what promptfoo gives an assertion, with a prompt's `own` settings."""
        config, vendor = self.config | own, self.model.partition("/")[0]
        has_unread_tools = vendor == "bedrock" and "toolConfig" in config
        if not self.names or has_unread_tools or config.keys() & _OWN_OUTPUT:
            return None
        sent = settings.settings_of(config)
        if sent.response_format:
            is_parsed = sent.response_format["type"] == "json_schema" or vendor == "azure"
            return "data" if is_parsed and vendor not in _NEVER_PARSED else "json"
        if self.responses:
            return "responses"
        if not sent.tools:
            return "text"
        if self.is_nova:
            return "nova"
        usual = _CALL_FORMS.get(vendor, "functions" if "functions" in config else "text")
        return _CALL_FORMS.get(f"{vendor}:{self.api}", usual)


def provider_name(written: Any) -> str:
    """An address may hold a key, so only its scheme is shown."""
    if isinstance(written, dict):
        written = written.get("id") or next(iter(written), "")
    return re.sub(r"((?:http|ws)s?://).*", r"\1...", str(written))


def read_provider(written: Any, folder: Path) -> Provider:
    """Raises `Skip` for one that is no chat model of a known vendor."""
    given = loaded(written, folder)
    if isinstance(given, dict) and "id" not in given and len(given) == 1:
        ((name, rest),) = given.items()
        given = {**(rest if isinstance(rest, dict) else {}), "id": name}
    given = given if isinstance(given, dict) else {"id": given}
    found = _ID.fullmatch(str(given.get("id")))
    vendor = canonical(_SPELLINGS.get(found[1], found[1])) if found else ""
    if not found or vendor not in BY_NAME or _NO_CHAT.match(found[3]):
        raise Skip("it is no chat model of a known vendor")
    config = loaded(given.get("config") or {}, folder)
    if not isinstance(config, dict) or given.get("transform"):
        raise Skip("it has a `transform`, or a `config` that cannot be read")
    if any(config.get(key) for key in _ADDRESSES):
        raise Skip("it has an address of its own; add it under `models:`")
    names = (found[0], f"{found[1]}:{found[3]}", str(given.get("label") or found[0]))
    provider = Provider(f"{vendor}/{found[3]}", config, found[2] or "", names, "prompts" in given)
    if provider.is_nova and isinstance(config.get("toolConfig"), dict):
        config |= config.pop("toolConfig")
    return provider


def loaded(value: Any, folder: Path, depth: int = 8) -> Any:
    """With the data of each JSON or YAML file that it names."""
    if isinstance(value, dict):
        return {str(key): loaded(item, folder, depth) for key, item in value.items()}
    if isinstance(value, list):
        return [loaded(item, folder, depth) for item in value]
    if not (isinstance(value, str) and value.startswith(FILE)):
        return untyped(value)
    if not (depth and value.endswith(_DATA)):
        raise Skip("it is code, or takes a setting from a file that is no JSON or YAML")
    try:
        return loaded(read_yaml(folder / value.removeprefix(FILE)), folder, depth - 1)
    except InputError:
        raise Skip("it names a file that cannot be read") from None
