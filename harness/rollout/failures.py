"""What the app is told when the model that has the last word gives no answer."""

from noworse.core.trials import Trial, Turn
from noworse.harness.providers.client import ModelClient, Request
from noworse.harness.providers.faults import Fault
from noworse.harness.providers.formats.reply import Reply
from noworse.harness.proxy.exchange import Failure
from noworse.harness.rollout.answers import Unanswered
from noworse.harness.tasks.interface import SHORTEST_SECRET, CallableModel

_PASSED_ON = (400, 408, 413, 422, 429)
"""Statuses that concern the request. A 401 or 404 upstream is no fault of our caller's."""


class LiveClient(ModelClient):
    """For one request. It keeps the last fault, of which a stored attempt holds only a part."""

    fault: Fault | None = None

    async def turn(self, request: Request, model: str | None = None) -> Turn:
        async def attempt() -> Reply:
            self.fault = None
            try:
                return await request()
            except Fault as fault:
                self.fault = fault
                raise

        return await super().turn(attempt, model)


def no_answer(model: CallableModel, trial: Trial, fault: Fault | None) -> Unanswered:
    last = trial.turns[-1].attempts[-1]
    cause = last.error or trial.error or f"Its reply was {trial.outcome.value}."
    if last.status == 401:
        # Vendors quote a part of the key.
        cause = "HTTP 401: its vendor does not accept the API key."
    error = Unanswered(f"{model.name} gave no answer.", cause)
    error.status = 504 if last.timed_out else last.status if last.status in _PASSED_ON else 502
    if fault and (last.status in _PASSED_ON or last.status >= 500):
        error.code, error.param = (_without_key(each, model) for each in (fault.code, fault.param))
        error.retry_after = fault.wait
    return error


def as_failure(error: Unanswered) -> Failure:
    return Failure(error.status, str(error), error.code, error.param, error.retry_after)


def _without_key(label: str | None, model: CallableModel) -> str | None:
    leaks = label and any(len(key) >= SHORTEST_SECRET and key in label for key in model.secrets)
    return None if leaks else label
