"""What the runner asks of machines that make its calls for it."""

from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from noworse.core.cases import Case
from noworse.core.errors import Halt
from noworse.core.trials import Trial
from noworse.harness.providers.client import ModelClient
from noworse.harness.providers.throttle import Throttle
from noworse.harness.tasks.interface import CallableModel


class WorkerLost(Exception):
    """The worker died with the call, which may or may not have reached the model."""


class ClusterLost(Halt):
    """No worker is left."""


class Workers(AbstractAsyncContextManager[Any], Protocol):
    async def adopt(self, model: CallableModel, client: ModelClient) -> bool:
        """Have every worker build `model`. False if it has to stay on the driver."""

    async def call(
        self,
        model: CallableModel,
        client: ModelClient,
        throttle: Throttle,
        spaced: bool,
        case: Case,
    ) -> Trial:
        """Each request holds a place in `throttle`, which is `spaced` if it limits the rate.

        Raises `WorkerLost` and `ClusterLost`.
        """
