"""A client for one bundle's model: it retries what may pass, and stops at what cannot."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextvars import ContextVar
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import structs
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, wait_random_exponential

from noworse.core.errors import ProviderError
from noworse.core.trials import Attempt, Outcome, Turn
from noworse.harness.providers.faults import MODEL_FAILURES, RETRIED, Fault, Kind
from noworse.harness.providers.formats.reply import Reply, withheld_call
from noworse.harness.providers.identity import Identity, fell_back, is_cached
from noworse.harness.providers.remedies import remedy_for
from noworse.harness.providers.throttle import Throttle
from noworse.harness.providers.usage_estimate import UsageEstimator

_started: ContextVar[float] = ContextVar("started")
"""When the attempt that the current task is making began."""
_deadline: ContextVar[asyncio.Timeout] = ContextVar("deadline")

if TYPE_CHECKING:
    from noworse.harness.providers.http import Http

OnText = Callable[[str], Awaitable[None]]
"""Gets each piece of a streamed reply's text as it arrives."""

Request = Callable[[], Awaitable[Reply]]
"""One attempt. It raises `Fault`."""

# Calls in a row that may end with no answer, before and after the client has shown that it works.
_GAPS_UNPROVEN = 2
_GAPS_PROVEN = 10
_HANGS_UNPROVEN = 4
_REJECTIONS = 4
"""A rejection may be its case's fault. So many stop a client, plus one for as many answers."""
_MOST_TIMEOUTS = 2
_MOST_WRITTEN = 100_000
_backoff = wait_random_exponential(multiplier=0.5, max=30)


def start_clock() -> None:
    _started.set(perf_counter())


def set_deadline(seconds: float | None) -> None:
    """For the attempt that the current task is making: from now, in place of its policy's."""
    if not (deadline := _deadline.get()).expired():
        deadline.reschedule(seconds and asyncio.get_running_loop().time() + seconds)


def elapsed_ms() -> float:
    return round((perf_counter() - _started.get()) * 1000, 2)


class RetryPolicy(NamedTuple):
    timeout: float
    retries: int
    identity: Identity | None = None
    """Whose own, new answers alone count. None takes any, as serving a user must."""
    params: Mapping[str, Any] = {}
    """The bundle's, so that the remedy for a rejection can name one."""


class ModelClient:
    def __init__(
        self,
        name: str,
        http: "Http",
        throttle: Throttle,
        policy: RetryPolicy,
        secrets: Iterable[str] = (),
        local_url: str | None = None,
    ) -> None:
        self.name = name
        self.http = http
        self.policy = policy
        self.local_url = local_url
        """Where the model is served, when this run serves it."""
        self.error: ProviderError | None = None
        """Why it was stopped. It then answers every turn with a gap, and sends nothing."""
        self._throttle = throttle
        self._secrets = sorted({s for s in secrets if len(s) > 3}, key=len, reverse=True)
        self._answers = 0
        self._gaps = 0
        self._rejections = 0
        self._estimator = UsageEstimator()

    async def turn(self, request: Request, model: str | None = None) -> Turn:
        """One round trip with its retries. A provider's fault gives a gap, never an exception."""
        attempts: list[Attempt] = []
        try:
            reply = await self._retried(request, attempts, model)
        except Fault as fault:
            if fault.kind not in MODEL_FAILURES:
                return Turn(tuple(attempts), outcome=self._give_up(fault))
            reply = self._failure(fault)
        if self.policy.identity:
            attempts[-1] = self._counted(attempts[-1], reply)
        self._answers, self._gaps = self._answers + 1, 0
        await self.http.pace()
        return Turn(tuple(attempts), reply.text, reply.calls, reply.outcome, reply.first_ms)

    def _failure(self, fault: Fault) -> Reply:
        """The reply that an error stands for, where the error is the model's."""
        text = self._without_secrets(fault.written or "", _MOST_WRITTEN)
        calls = (withheld_call(text),) if fault.kind is Kind.BAD_CALL else ()
        outcome = MODEL_FAILURES[fault.kind]
        began = fault.written is not None
        return Reply(text, outcome, None, calls, request=fault.request, began=began)

    def _counted(self, attempt: Attempt, reply: Reply) -> Attempt:
        """A failure with no counts gets an estimate. A prompt that is too long is not billed."""
        if reply.usage:
            self._estimator.add(reply.request, reply.usage)
        if reply.usage or reply.outcome in (Outcome.ANSWERED, Outcome.TOO_LONG):
            return attempt
        usage = self._estimator.estimate(reply.request, reply.text if reply.began else None)
        return structs.replace(attempt, usage=usage, estimated=True)

    def stop(self, problem: str, remedy: str) -> None:
        self.error = self.error or ProviderError(f"{self.name} {problem.rstrip('.')}.", remedy)

    async def _retried(self, request: Request, log: list[Attempt], model: str | None) -> Reply:
        # Most first attempts succeed, and setting up the retries costs CPU.
        try:
            return await self._attempt(request, log, model)
        except Fault as fault:
            first = [fault]

        async def attempt() -> Reply:
            if first:
                raise first.pop()
            return await self._attempt(request, log, model)

        return await self._retrying(log)(attempt)

    def _retrying(self, attempts: list[Attempt]) -> AsyncRetrying:
        def exhausted(state: RetryCallState) -> bool:
            timeouts = sum(attempt.timed_out for attempt in attempts)
            spent = state.attempt_number > self.policy.retries or timeouts >= _MOST_TIMEOUTS
            return spent or self.error is not None

        return AsyncRetrying(retry=_worth_retrying, stop=exhausted, wait=_wait, reraise=True)

    async def _attempt(self, request: Request, log: list[Attempt], model: str | None) -> Reply:
        async with self._throttle as granted_at:
            if self.error:
                raise Fault(Kind.FATAL, self.error.problem)
            start_clock()
            try:
                reply = self._own(await self._within_timeout(request))
            except Fault as fault:
                fault.message = self._without_secrets(fault.message)
                timed_out = fault.kind is Kind.TIMEOUT
                log.append(
                    Attempt(
                        fault.status, elapsed_ms(), fault.usage, model, fault.message, timed_out
                    )
                )
                if fault.kind is Kind.THROTTLED:
                    self._throttle.narrow(granted_at, fault.wait)
                raise
            log.append(Attempt(200, elapsed_ms(), reply.usage, model))
            self._throttle.widen()
            return reply

    async def _within_timeout(self, request: Request) -> Reply:
        try:
            async with asyncio.timeout(self.policy.timeout) as deadline:
                _deadline.set(deadline)
                return await request()
        except TimeoutError:
            raise Fault(Kind.TIMEOUT, f"No reply within {self.policy.timeout:g} s") from None

    def _own(self, reply: Reply) -> Reply:
        identity = None if self.local_url else self.policy.identity
        if identity and (fault := _borrowed(reply, identity)):
            fault.usage = reply.usage
            raise fault
        return reply

    def _give_up(self, fault: Fault) -> Outcome:
        if fault.kind is Kind.REJECTED:
            self._rejections += 1
            hopeless = self._rejections >= _REJECTIONS + self._answers // _REJECTIONS
        elif fault.kind is Kind.TIMEOUT:
            # It may be the case that hangs. Once there is an answer, the runner can find out.
            self._gaps += not self._answers
            hopeless = self._gaps >= _HANGS_UNPROVEN and not self._answers
        else:
            self._gaps += 1
            dead = fault.kind is Kind.UNREACHABLE and not self._answers
            most = _GAPS_PROVEN if self._answers else _GAPS_UNPROVEN
            hopeless = fault.kind is Kind.FATAL or dead or self._gaps >= most
        if hopeless:
            partly = f"answered {self._answers:,} calls, but was stopped after others failed"
            problem = partly if self._answers else "cannot be called"
            self.stop(f"{problem}. {fault.message}", remedy_for(fault, self.policy.params))
        return Outcome.GAP

    def _without_secrets(self, message: str, most: int = 600) -> str:
        for secret in self._secrets:
            message = message.replace(secret, "[key]")
        return message[:most]


_worth_retrying = retry_if_exception(lambda e: isinstance(e, Fault) and e.kind in RETRIED)


def _wait(state: RetryCallState) -> float:
    fault = state.outcome.exception() if state.outcome else None
    return max(_backoff(state), fault.wait if isinstance(fault, Fault) else 0.0)


def _borrowed(reply: Reply, identity: Identity) -> Fault | None:
    if is_cached(reply.headers):
        remedy = "Turn that cache off for this key: it hides the model's time and its variance."
        return Fault(Kind.FATAL, "Its gateway answered from a cache", 200, remedy)
    remedy = "Turn off the gateway's fallbacks."
    if fell_back(reply.headers):
        return Fault(Kind.REJECTED, "Its gateway fell back to another model", 200, remedy)
    if reply.model and identity.is_another(reply.model):
        entry = f"`{identity.own[0]}: {{answers_as: {reply.model}}}`"
        remedy += f" If that is the model you mean, add {entry} under `models:`."
        return Fault(Kind.REJECTED, f"The reply came from `{reply.model}`", 200, remedy)
    return None
