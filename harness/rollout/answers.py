"""What a router hands back to the app."""

from typing import Any, Literal

from msgspec import Struct

from noworse.core.errors import ProviderError
from noworse.core.messages import assistant_message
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
    refusal: str | None = None
    """`text`, where the vendor marks it as the model's refusal."""

    @property
    def message(self) -> dict[str, Any]:
        """In OpenAI's form, to append to the conversation."""
        return assistant_message("" if self.refusal else self.text, self.calls, self.refusal or "")


class Unanswered(ProviderError):
    """The model that had the last word gave no answer."""

    status = 502
    """The HTTP status that says so."""
    code: str | None = None
    """The provider's own name for the error. `param` is the part that it blames."""
    param: str | None = None
    retry_after = 0.0
    """The seconds that the provider asks to wait."""
