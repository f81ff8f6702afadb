"""The one form into which every wire format is read."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from noworse.core.messages import as_text
from noworse.core.thinking import without_thinking
from noworse.core.trials import Outcome, ToolCall, Usage

Json = dict[str, Any]

_BAD_CALLS = "malformed_function_call unexpected_tool_call too_many_tool_calls malformed_tool_use"
_FINISHES = {
    Outcome.TRUNCATED: "length model_length max_tokens max_output_tokens continuation compaction "
    "model_context_window_exceeded reasoning_deadline_exceeded pause_turn",
    Outcome.REFUSAL: "refusal content_filter content_filtered guardrail_intervened safety spii "
    "recitation blocklist prohibited_content language other escalation sensitive error_toxic "
    "image_safety image_prohibited_content image_recitation image_other model_armor jailbreak",
    Outcome.UNPARSEABLE: f"malformed_model_output malformed_response {_BAD_CALLS}",
    Outcome.GAP: "error abort network_error insufficient_system_resource",
}
OUTCOMES = {reason: outcome for outcome, known in _FINISHES.items() for reason in known.split()}
_MOST_TOKENS = 10**10
_NUMBER = (int, float)


class Reply(Struct, frozen=True):
    text: str
    outcome: Outcome
    usage: Usage | None
    calls: tuple[ToolCall, ...] = ()
    reasoning: Json = {}
    """Fields of the assistant's message that its provider wants back with the tool results."""
    signatures: tuple[Json, ...] = ()
    """The same, for each call."""
    first_ms: float | None = None
    model: str = ""
    """As the reply names it."""
    headers: Mapping[str, str] = {}
    body: bytes = b""
    """As it came, unless it was streamed."""
    request: bytes = b""
    began: bool = True
    """False if the prompt was turned away before the model wrote anything."""
    declined: bool = False
    """Whether `text` is the model's own refusal, and not what a filter let through."""


class NotAReply(Exception):
    """The body is torn, or an error, or in no known format."""


def outcome_of(finish: str | None, text: str, calls: tuple[ToolCall, ...] = ()) -> Outcome:
    outcome = OUTCOMES.get((finish or "").lower())
    if outcome is Outcome.GAP:
        raise NotAReply
    return outcome or (
        Outcome.ANSWERED if calls or without_thinking(text).strip() else Outcome.EMPTY
    )


def withheld_call(written: str | None) -> ToolCall:
    """Stands for a call that the provider would not pass on. With no name, it is malformed."""
    return ToolCall("", "", written or "")


def is_bad_call(finish: str | None) -> bool:
    return (finish or "").lower() in _BAD_CALLS.split()


def tool_call(call_id: object, name: object, arguments: Any) -> ToolCall:
    return ToolCall(str(call_id or ""), str(name), as_text(arguments or {}))


def joined(parts: list[Json], kind: str, key: str = "text") -> str:
    return "".join(part[key] for part in parts if part.get("type") == kind)


def counted(*counts: Any) -> Usage | None:
    """None unless the counts can be true. No prompt is empty: all zeros is a placeholder."""
    whole: list[Any] = [int(n) for n in counts if isinstance(n, _NUMBER) and 0 <= n < _MOST_TOKENS]
    if len(whole) < len(counts):
        return None
    usage = Usage(*whole)
    return usage if usage.prompt else None
