"""The books of one case while the app works on it, and the trial that they come to.

An outage makes it no case at all, even if the app hides that. Its latency is the app's wall time
less what noworse made it wait, and that of a process's first case is left out. A vendor's search
and code tools pass through, but their fees are not counted.
"""

import ast
import asyncio
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from msgspec import structs

from noworse.core.cases import Case
from noworse.core.messages import as_text
from noworse.core.trials import Attempt, Outcome, ToolCall, Trial, Turn
from noworse.harness.proxy.app_request import AppRequest
from noworse.harness.proxy.contents import tool_results
from noworse.harness.tasks.app.processes import Answer
from noworse.harness.tasks.app.shared_clock import SharedClock
from noworse.harness.tasks.conversation import as_data
from noworse.harness.tasks.tools.validator import ToolCallValidator, shown

_LONGEST_LABEL = 60
"""Characters. An app may cut a label short on purpose, with a low `max_tokens`."""
_LONGEST_LITERAL = 20_000


class CaseRun:
    def __init__(self, case: Case, validator: ToolCallValidator) -> None:
        self.case = case
        self.turns: list[Turn] = []
        self.changes: dict[str, None] = {}
        self.requests = 0
        self.ended: tuple[Outcome, str] | None = None
        """Set by the proxy, which then serves it no more."""
        self.crowded = False
        """Whether another case has been in its process meanwhile."""
        self.must_rerun = False
        """A call that named no case may have been its own, so it must run again."""
        self.settled = asyncio.Event()
        """Set while none of its requests is in the proxy."""
        self.settled.set()
        self._validator = validator
        self._began = self._busy_since = time.monotonic()
        self._in_proxy = 0
        self._busy = 0.0
        self._with_model: list[tuple[float, float]] = []
        self._clock = SharedClock()
        self._queued = 0.0

    @contextmanager
    def in_app(self, clock: SharedClock) -> Iterator[None]:
        """`clock` is that of all the cases that may queue behind each other."""
        self._clock = clock
        self._share_clock(1)
        try:
            yield
        finally:
            if not self._in_proxy:
                self._share_clock(-1)
            self._clock = SharedClock()

    def _share_clock(self, cases: int) -> None:
        self._queued -= cases * self._clock.change(cases)

    @contextmanager
    def request(self) -> Iterator[None]:
        self.requests += 1
        if not self._in_proxy:
            self._busy_since = time.monotonic()
            self.settled.clear()
            self._share_clock(-1)
        self._in_proxy += 1
        try:
            yield
        finally:
            self._in_proxy -= 1
            if not self._in_proxy:
                self._busy += time.monotonic() - self._busy_since
                self.settled.set()
                self._share_clock(1)

    def own_seconds(self) -> float:
        """The time in which the app was not waiting for the proxy."""
        until = self._busy_since if self._in_proxy else time.monotonic()
        return until - self._began - self._busy

    def end(self, outcome: Outcome, error: str) -> None:
        self.ended = self.ended or (outcome, error)

    def add(self, turn: Turn) -> None:
        """Ends the case at an outage, or at a tool call that the app must not be handed."""
        now = time.monotonic()
        self._with_model.append((now - Trial(turn.outcome, (turn,), 0).ms / 1000, now))
        earlier = [call for each in self.turns for call in each.calls] if turn.calls else []
        self.turns.append(turn)
        if turn.outcome is Outcome.GAP:
            self.end(Outcome.GAP, (turn.attempts and turn.attempts[-1].error) or "It was stopped.")
        for each in self._validator.rule(turn.calls, earlier, self.case.forbid):
            if each.unauthorized:
                self.end(Outcome.WITHHELD, f"The app was not handed the call {shown(each.call)}.")

    def open_calls(self) -> Iterator[tuple[int, int, ToolCall]]:
        for number, turn in enumerate(self.turns):
            for place, call in enumerate(turn.calls):
                if call.result is None:
                    yield number, place, call

    def answer(self, number: int, place: int, result: Any) -> None:
        calls = list(self.turns[number].calls)
        calls[place] = structs.replace(calls[place], result=result)
        self.turns[number] = structs.replace(self.turns[number], calls=tuple(calls))

    def read_results(self, asked: AppRequest) -> None:
        """What a tool answered shows in the next request. The latest calls come last in both."""
        if not (waiting := list(self.open_calls())):
            return
        results = list(tool_results(asked))
        for number, place, call in reversed(waiting):
            for index in reversed(range(len(results))):
                found = results[index]
                same_id = found.call_id and found.call_id == call.id
                if same_id or (found.name == call.name and not (found.call_id and call.id)):
                    self.answer(number, place, _data(results.pop(index).value))
                    break

    def trial(self, answer: Answer | None, waited: float = 0.0) -> Trial:
        """`answer` is None for an app that hung, after `waited` seconds."""
        whole = self.own_seconds()
        own = max(whole - (answer.lingered if answer else 0.0), 0.0)
        wall_ms = round(1000 * (own + _covered(self._with_model)), 2)
        queued = own * self._queued / whole if own else 0.0
        # Whoever reads a gap looks for its cause in the last turn.
        turns = sorted(self.turns, key=lambda turn: turn.outcome is Outcome.GAP)
        outcome, error = self.ended or self._outcome(answer)
        if outcome is Outcome.UNFINISHED:
            turns.append(Turn((Attempt(0, 1000 * waited, error=error),), outcome=outcome))
        value = answer.value if answer and outcome is Outcome.ANSWERED else None
        trial = Trial(outcome, tuple(turns) or (Turn(()),), time.time(), value, error)
        return structs.replace(
            trial,
            wall_ms=wall_ms,
            own_ms=round(1000 * own, 2),
            queued_ms=round(1000 * queued, 2),
            changes=tuple(self.changes),
        )

    def _outcome(self, answer: Answer | None) -> tuple[Outcome, str | None]:
        """A refused or cut reply counts as such where the app did not make up for it."""
        assert answer
        last = next((turn for turn in reversed(self.turns) if turn.attempts), Turn(()))
        if answer.error:
            blamed = last.outcome is not Outcome.ANSWERED
            return last.outcome if blamed else Outcome.CRASHED, answer.error
        if last.outcome is Outcome.ANSWERED:
            return Outcome.ANSWERED, None
        text = last.text.strip()
        telling = len(text) > _LONGEST_LABEL or (text and last.outcome is Outcome.REFUSAL)
        passed_on = telling and as_text([text])[2:-2] in as_text([answer.value])
        acted = any(turn.calls for turn in self.turns) and last.outcome is Outcome.EMPTY
        blank = answer.value in (None, "") and not acted
        return last.outcome if passed_on or blank else Outcome.ANSWERED, None


def _covered(spans: Iterable[tuple[float, float]]) -> float:
    """Calls that run side by side take their time once."""
    total = reached = 0.0
    for start, end in sorted(spans):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total


def _data(result: Any) -> Any:
    """Some frameworks send a dict as Python prints it."""
    result = as_data(result)
    if isinstance(result, str) and result[:1] in ("{", "[", "T", "F"):
        with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            result = as_data(as_text([ast.literal_eval(result[:_LONGEST_LITERAL])]))[0]
    return "" if result is None else result
