"""What a router hands back to the app."""

from typing import Any, Literal

from msgspec import Struct

from noworse.core.errors import ProviderError
from noworse.core.messages import REASONING_FIELD, proposal
from noworse.core.trials import Outcome, ToolCall, Usage

Role = Literal["incumbent", "candidate"]


class Answer(Struct, frozen=True, kw_only=True):
    side: Role
    model: str
    text: str
    calls: tuple[ToolCall, ...] = ()
    """A chat's tool calls, for the app to execute."""
    value: Any = None
    """A BAML function's result, as plain data."""
    outcome: Outcome = Outcome.ANSWERED
    usage: Usage | None = None
    withheld: str | None = None
    """Why the candidate's answer was kept back, if it was."""
    reasoning: tuple[str, ...] = ()
    """Opaque, for each call. `message` carries it to the next request."""

    @property
    def message(self) -> dict[str, Any]:
        """In OpenAI's form, to append to the conversation."""
        if not self.calls:
            return {"role": "assistant", "content": self.text}
        calls = [proposal(call) for call in self.calls]
        for call, carried in zip(calls, self.reasoning, strict=False):
            call[REASONING_FIELD] = carried
        return {"role": "assistant", "content": self.text or None, "tool_calls": calls}


class Unanswered(ProviderError):
    """The model that had the last word gave no answer."""

    status = 502
    """The HTTP status that says so."""
