"""The stopwatch of the attempt that the current task is making."""

from contextvars import ContextVar
from time import perf_counter

_started: ContextVar[float] = ContextVar("started")


def start_clock() -> None:
    _started.set(perf_counter())


def elapsed_ms() -> float:
    return round((perf_counter() - _started.get()) * 1000, 2)
