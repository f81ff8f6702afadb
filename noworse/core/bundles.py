"""A bundle: everything but the case that shapes an answer."""

import sys
from typing import Any, Literal

from msgspec import Struct, structs

from noworse.core.digest import digest
from noworse.core.secret_settings import same_settings

Api = Literal["chat", "responses"]


class Bundle(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """It holds no secret: it is stored, shown in reports and exported."""

    name: str
    """The user's word for it. The only field that the hash leaves out."""
    provider: str
    model: str
    endpoint: str = ""
    """The resolved base URL, or `local:` and the weights. Empty for the vendor's own."""
    params: dict[str, Any] = {}
    prompt: str
    """A BAML prompt template, or a chat workflow's system prompt."""
    demonstrations: tuple[dict[str, Any], ...] = ()
    """Chat messages that are sent between the system prompt and the conversation."""
    tools: tuple[dict[str, Any], ...] = ()
    parser: str = ""
    """The hash of the types, template strings and library that render and read a reply."""
    known_as: dict[str, str] = {}
    """Where `params` hides a secret: the hash of the bundle as it stands, and its true hash."""
    api: Api = "chat"
    """Which of OpenAI's endpoints a chat workflow calls. In BAML, the provider says so."""
    cache: str = ""
    """How long Anthropic is asked to cache the system prompt: `5m` or `1h`."""
    replaces: tuple[str, ...] = ()
    """For an app: the texts of its own in whose place the parts of `prompt` are sent."""

    @property
    def digest(self) -> str:
        # msgspec leaves out a default only if it is that very object, and a copy would count.
        own = digest(structs.replace(self, name="", known_as={}, api=sys.intern(self.api)))
        return self.known_as.get(own, own)

    def showing(self, params: dict[str, Any]) -> "Bundle":
        """The same bundle, under the same hash, with parameters that hide its secrets."""
        if params == self.params:
            return self
        shown = structs.replace(self, params=params, known_as={})
        return structs.replace(shown, known_as={shown.digest: self.digest})

    def differences(self, other: "Bundle") -> list[str]:
        """The names of the parts in which `other` differs."""
        parts = (part for part in self.__struct_fields__ if part not in ("name", "known_as"))
        if same_settings(self.params, other.params):
            other = structs.replace(other, params=self.params)
        return [part for part in parts if getattr(self, part) != getattr(other, part)]
