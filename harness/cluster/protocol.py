"""What the driver of a cluster run, its relay and its workers say to each other."""

import asyncio
import pickle
import struct
from typing import Any, NamedTuple, Protocol

from noworse.core.cases import Case
from noworse.core.errors import ProviderError
from noworse.core.trials import Trial
from noworse.harness.tasks.interface import CallableModel

_LENGTH = struct.Struct("!Q")


class Recipe(Protocol):
    """A model does not pickle, so this travels in its place."""

    def model(self) -> CallableModel:
        """Raises `InputError` unless the bundle is exactly the driver's."""


class Packer(Protocol):
    def recipe(self, model: CallableModel) -> Recipe | None:
        """None for a model that only the driver can call."""

    def case(self, case: Case) -> Case:
        """As much of the case as a call needs, with no reference to the driver's files."""


class CallState(NamedTuple):
    """Where a call stands once it has ended, or can go no further without the driver."""

    trial: Trial | None
    wants_place: bool
    """Whether its next move is a request, for which it needs a place in the throttle."""
    succeeded: bool
    pause: float | None
    """Set when the provider throttled its last request."""
    stopped: ProviderError | None


def frame(message: object) -> bytes:
    body = pickle.dumps(message)
    return _LENGTH.pack(len(body)) + body


async def read_frame(stream: asyncio.StreamReader) -> Any:
    """Raises `EOFError` once the other side has gone."""
    (length,) = _LENGTH.unpack(await stream.readexactly(_LENGTH.size))
    return pickle.loads(await stream.readexactly(length))
