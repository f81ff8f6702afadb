"""What the driver of a cluster run, its relay and its workers say to each other."""

import asyncio
import pickle
import struct
from typing import Any, NamedTuple, Protocol

from noworse.core.cases import Case
from noworse.core.errors import Halt, ProviderError
from noworse.core.trials import Trial
from noworse.harness.tasks.base import Entrant

_LENGTH = struct.Struct("!Q")


class WorkerLost(Exception):
    """The worker died with the call, which may or may not have reached the model."""


class ClusterLost(Halt):
    """No worker is left."""


class Recipe(Protocol):
    """An entrant does not pickle, so this travels in its place."""

    def entrant(self) -> Entrant:
        """Raises `InputError` unless the bundle is exactly the driver's."""


class Packer(Protocol):
    def recipe(self, entrant: Entrant) -> Recipe | None:
        """None for an entrant that only the driver can call."""

    def case(self, case: Case) -> Case:
        """As much of the case as a call needs, with no reference to the driver's files."""


class Step(NamedTuple):
    """Where a call stands once it has ended, or can go no further without the driver."""

    trial: Trial | None
    wants_place: bool
    """Whether its next move is a request, for which it needs a place in the throttle."""
    succeeded: bool
    pause: float | None
    """Set when the provider throttled its last request."""
    hung_up: ProviderError | None


def frame(message: object) -> bytes:
    body = pickle.dumps(message)
    return _LENGTH.pack(len(body)) + body


async def read_frame(stream: asyncio.StreamReader) -> Any:
    """Raises `EOFError` once the other side has gone."""
    (length,) = _LENGTH.unpack(await stream.readexactly(_LENGTH.size))
    return pickle.loads(await stream.readexactly(length))
