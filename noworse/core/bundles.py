"""A bundle: everything but the case that shapes an answer."""

from typing import Any

from msgspec import Struct, structs

from noworse.core.digest import digest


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

    @property
    def digest(self) -> str:
        return digest(structs.replace(self, name=""))

    def differences(self, other: "Bundle") -> list[str]:
        """The names of the parts in which `other` differs."""
        parts = (part for part in self.__struct_fields__ if part != "name")
        return [part for part in parts if getattr(self, part) != getattr(other, part)]
