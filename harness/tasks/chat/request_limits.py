"""The parts of a live request that a model's API has no place for, and would leave out."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from noworse.core.bundles import Bundle
from noworse.core.messages import Message
from noworse.core.providers import BY_NAME
from noworse.harness.providers.model_rules import adapt
from noworse.harness.proxy.exchange import RefusedPart
from noworse.harness.tasks.conversation import NOT_CONTENT

_MEDIA = {
    "responses": ("image_url", "file", "input_audio"),
    "anthropic": ("image_url", "file"),
    "bedrock": ("image_url", "file"),
    "google": ("image_url", "file", "input_audio"),
}
"""What a user's message may hold besides text. Chat completions are sent every part as it is."""
_EVERYWHERE = ("text", "refusal", *NOT_CONTENT)


def unsendable(
    messages: Sequence[Message], overrides: Mapping[str, Any], bundle: Bundle, vendor: str
) -> Iterator[RefusedPart]:
    wire = "responses" if bundle.api == "responses" else BY_NAME[bundle.provider].wire
    why = f"cannot be sent to {bundle.model}"
    if overrides:
        for change in adapt(vendor, bundle.model, {}, tools=True, own=overrides).rejected:
            yield RefusedPart(change.name, f"{why}: {change.why}.")
        if wire == "bedrock" and overrides.get("tool_choice") == "none":
            yield RefusedPart("tool_choice", f"{why}: Bedrock has no `none`.")
    for number, message in enumerate(messages if wire in _MEDIA else ()):
        for place in _lost(message, _MEDIA[wire]):
            part = f"messages[{number}].{place}"
            yield RefusedPart(part, f"{why}, whose API has no place for it.", "Leave it out.")


def _lost(message: Message, media: Sequence[str]) -> Iterator[str]:
    role, content = message["role"], message.get("content")
    # A result's name only repeats that of its call.
    if message.get("name") and role != "tool":
        yield "name"
    kept = (*_EVERYWHERE, *media) if role == "user" else _EVERYWHERE
    for number, part in enumerate(content if isinstance(content, list) and role != "tool" else ()):
        if isinstance(part, dict) and part.get("type") not in kept:
            yield f"content[{number}]"
