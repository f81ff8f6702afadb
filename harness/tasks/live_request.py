"""One request from production: how it is sent to a model, and what can be wrong with the reply."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import msgspec

from noworse.core.cases import Case, RecordedResult
from noworse.core.errors import Where
from noworse.core.trials import Outcome, Trial
from noworse.harness.providers.client import ModelClient, OnText
from noworse.harness.proxy.exchange import RefusedPart
from noworse.harness.tasks.interface import CallableModel, ToolUse

if TYPE_CHECKING:
    from aiohttp import web

    from noworse.harness.proxy.relay import Connection

MALFORMED, ERRORS, UNAUTHORIZED = "malformed", "errors", "unauthorized"
"""The kinds of violation. They are stored, as the names of a rollout's counts."""

_LIVE = Where("a live request")


class Violation(NamedTuple):
    """What is wrong with a candidate's reply. It is stored, so it quotes no one's text."""

    kind: str
    reason: str


class LiveRequest(ABC):
    takes_any_reply: ClassVar[bool] = False
    """Whether the app is handed a refused or cut-off reply, as a vendor's API would hand it."""
    declined = False
    """Whether the latest reply's text is the model's own refusal."""
    way_back = True
    """Whether the incumbent may have to go on with this conversation."""

    def __init__(
        self,
        given: dict[str, Any],
        forbid: Sequence[str],
        tool_results: dict[str, tuple[RecordedResult, ...]],
    ) -> None:
        # One name is a sequence of texts too, and its letters would forbid nothing.
        names = (forbid,) if isinstance(forbid, str) else tuple(forbid)
        self.case = Case(
            id="", input=given, digest="", where=_LIVE, forbid=names, tool_results=tool_results
        )

    def thread(self) -> bytes:
        """Stands for the user where none is named: equal throughout a conversation."""
        return msgspec.json.encode(self.case.input)

    @staticmethod
    def shadow_case(given: dict[str, Any]) -> tuple[Any, int]:
        """What the requests that are one case to the shadow share, and how far this one has got."""
        return given, 0

    def unsendable(self, model: CallableModel) -> RefusedPart | None:
        """A part that would not reach this model."""
        return None

    async def send(
        self, model: CallableModel, client: ModelClient, on_text: OnText | None = None
    ) -> Trial:
        return await model.caller.call(self.case, client)

    async def send_guarded(self, model: CallableModel, client: ModelClient) -> Trial:
        """For a reply that `violation` is to check."""
        return await self.send(model, client)

    @property
    def begun(self) -> bool:
        """Whether the app has a part of the reply, so that no other model can take over."""
        return False

    def withhold(self) -> None:
        """The app is to get no more of the latest reply."""
        return

    @property
    def replayable(self) -> bool:
        """Whether the shadow may keep it, and send it again."""
        return True

    def readable(self) -> dict[str, Any]:
        """As a reviewer is shown it."""
        return self.case.input

    @abstractmethod
    def violation(self, model: CallableModel, trial: Trial) -> Violation | None: ...


class WholeRequest(LiveRequest):
    """A program's own request to its vendor. It goes on as it came, and so does the reply."""

    takes_any_reply = True
    connection: "Connection | None" = None
    """Where a stream goes as it arrives."""
    response: "web.Response | None" = None
    """What the app has yet to get of the latest reply, or of its vendor's own error."""
    other: CallableModel | None = None
    """The model that it is for, if that is not the one that moves."""

    @property
    def begun(self) -> bool:
        return bool(self.connection and self.connection.begun)

    def withhold(self) -> None:
        self.response = None


def failure(trial: Trial) -> Violation | None:
    if trial.outcome is Outcome.ANSWERED:
        return None
    if trial.outcome is Outcome.UNREAD:
        # No trigger counts this kind: the limit is ours.
        return Violation(Outcome.UNREAD.value, "past noworse's own limit")
    last = trial.turns[-1].attempts[-1]
    if last.ok or trial.outcome in (Outcome.UNPARSEABLE, Outcome.TRUNCATED):
        return Violation(MALFORMED, trial.outcome.value)
    cause = f"HTTP {last.status}" if last.status else "no reply"
    return Violation(ERRORS, "timeout" if last.timed_out else cause)


def misuse(tool_use: ToolUse) -> Violation | None:
    if not (tool_use.misses or tool_use.malformed):
        return None
    kind = UNAUTHORIZED if tool_use.unauthorized else MALFORMED
    return Violation(
        kind, ", ".join(miss.requirement for miss in tool_use.misses) or "malformed_call"
    )
