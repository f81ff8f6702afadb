"""A request that an app made to its vendor, as the proxy received it."""

import re
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from noworse.harness.providers.formats.detect import decode
from noworse.harness.providers.formats.reply import Json
from noworse.harness.proxy.exchange import RefusedPart, require_object

Wire = Literal["chat", "responses", "anthropic", "gemini", "embeddings", "free"]
"""`free` is for what vendors do not charge: token counts and moderation."""

_ENDINGS: dict[str, tuple[Wire, str]] = {
    "chat/completions": ("chat", "openai"),
    "responses": ("responses", "openai"),
    "embeddings": ("embeddings", "openai"),
    "moderations": ("free", "openai"),
    "responses/input_tokens": ("free", "openai"),
    "messages": ("anthropic", "anthropic"),
    "messages/count_tokens": ("free", "anthropic"),
}
_GEMINI_METHODS: dict[str, Wire] = {
    "generateContent": "gemini",
    "streamGenerateContent": "gemini",
    "embedContent": "embeddings",
    "batchEmbedContents": "embeddings",
    "countTokens": "free",
}
_GEMINI = re.compile(r"(?:^|/)models/([\w.@-]+):(\w+)$")
# SDKs differ in whether they add the version to a base URL, and some add it twice.
# Google and Groq serve OpenAI's format under `openai/`.
_VERSIONS = re.compile(r"^(?:(?:v1|v1beta|openai)/)+")


class NotServed(RefusedPart):
    """An endpoint that is no model call."""


class AppRequest(Struct, frozen=True, kw_only=True):
    origin: str
    """The provider that the app takes itself to be calling."""
    wire: Wire
    dialect: str
    """As `Provider.wire` names it."""
    endpoint: str
    """The path below the vendor's versioned base URL. At Gemini, the method."""
    model: str
    body: Json
    content: bytes
    stream: bool
    headers: Mapping[str, str] = {}

    @property
    def is_chat(self) -> bool:
        """Whether it asks a model for a reply, in any format."""
        return self.wire not in ("embeddings", "free")


def read_app_request(
    origin: str, path: str, content: bytes, headers: Mapping[str, str]
) -> AppRequest:
    """Raises `RefusedPart` for another endpoint, or a body that is no JSON object."""
    model, endpoint = "", _VERSIONS.sub("", path.strip("/"))
    if (gemini := _GEMINI.search(endpoint)) and gemini[2] in _GEMINI_METHODS:
        model, endpoint = gemini.groups()
        wire, dialect = _GEMINI_METHODS[endpoint], "google"
    elif endpoint in _ENDINGS:
        wire, dialect = _ENDINGS[endpoint]
    else:
        remedy = "It serves chat, Responses, Messages, generateContent and embeddings."
        raise NotServed(f"/{path}", "is an endpoint that the proxy cannot price.", remedy)
    try:
        body = require_object(decode(content), "body")
    except (ValueError, RecursionError):
        raise RefusedPart("body", "is not JSON.") from None
    return AppRequest(
        origin=origin,
        wire=wire,
        dialect=dialect,
        endpoint=endpoint,
        model=model or str(body.get("model") or ""),
        body=body,
        content=content,
        stream=bool(body.get("stream")) or endpoint == "streamGenerateContent",
        headers=headers,
    )
