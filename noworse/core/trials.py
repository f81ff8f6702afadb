"""What one call of a bundle on a case produced. These records are stored, so they are a format."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from noworse.core.cases import Miss


class Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    """Tokens as the provider reported them, in buckets that do not overlap."""

    input: int = 0
    """Neither read from the provider's cache nor written to it."""
    output: int = 0
    """Reasoning included."""
    cached: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    served: tuple[str, ...] = ()
    """What the reply names that bears on its price: a service tier, or such as `speed:fast`."""

    @property
    def prompt(self) -> int:
        return self.input + self.cached + self.cache_write + self.cache_write_1h


class Outcome(StrEnum):
    ANSWERED = "answered"
    # The model's own failures, whatever the result type would accept:
    REFUSAL = "refusal"
    TRUNCATED = "truncated"
    EMPTY = "empty"
    UNPARSEABLE = "unparseable"
    LOOP = "loop"
    TOO_LONG = "too_long"
    UNFINISHED = "unfinished"
    # An app's, when it fails, and when it is kept from running an unauthorized tool call:
    CRASHED = "app_error"
    WITHHELD = "unauthorized_call"
    # The provider's, which says nothing about the model:
    GAP = "gap"
    # Ours: the reply is past what noworse parses, and may well be right.
    UNREAD = "unread"


APP_FAILURES = (Outcome.CRASHED, Outcome.UNFINISHED)
"""It raised, crashed or hung."""


class Attempt(Struct, frozen=True, omit_defaults=True, gc=False):
    """One HTTP request."""

    status: int
    """0 when no reply came."""
    ms: float
    usage: Usage | None = None
    """None on a successful attempt means that its cost is unknown."""
    model: str | None = None
    """The member that it went to, where a round-robin client has several models. For an app:
    `provider/model`, unless it went to the bundle's own."""
    error: str | None = None
    timed_out: bool = False
    estimated: bool = False
    """The model failed, and the provider gave no counts, so `usage` is an estimate."""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300 and self.error is None


class ToolCall(Struct, frozen=True, omit_defaults=True):
    id: str
    name: str
    arguments: str
    """The JSON text as the model wrote it, valid or not."""
    result: Any = None
    """What the recorder answered, or what an app told the model of it."""
    malformed: Miss | None = None
    """For an app: how it misses the tools that its request offered."""
    cited: tuple[str, ...] = ()
    """For an app: the values among its arguments that its request held."""


class Turn(Struct, frozen=True, omit_defaults=True):
    """One round trip: its attempts in order, and the reply to the last."""

    attempts: tuple[Attempt, ...]
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    outcome: Outcome = Outcome.ANSWERED
    first_ms: float | None = None
    """Time to the first usable output, where the reply was streamed."""
    step: str = ""
    """For an app: how the request's instructions begin."""
    constant: str = ""
    """For an app: the hash of the longest text of its source that the instructions hold."""
    user_constant: str = ""
    """The same for the user's first message, in which some apps write their instructions."""


class Trial(Struct, frozen=True, omit_defaults=True):
    outcome: Outcome
    turns: tuple[Turn, ...]
    at: float
    """When it ended, in seconds since the epoch."""
    value: Any = None
    """The parsed result, as plain data."""
    error: str | None = None
    cold: bool = False
    """Its bundle's first call in a run or a turn, whose time may include the model's start-up."""
    wall_ms: float | None = None
    """For an app: its time from input to result, less what noworse made it wait."""
    own_ms: float = 0.0
    """For an app: the part of `wall_ms` in which it waited for no model."""
    queued_ms: float = 0.0
    """For an app: the most of `own_ms` that it can have spent waiting for other cases."""
    changes: tuple[str, ...] = ()
    """For an app: what the proxy changed in its requests, a sentence for each."""

    @property
    def ms(self) -> float:
        """The model's own time: no throttling, server errors, waits or queueing.

        An attempt that timed out does count, or a retry would hide the slowest answers.
        """
        return self.wall_ms or sum(
            [a.ms for t in self.turns for a in t.attempts if a.ok or a.timed_out or a.estimated]
        )
