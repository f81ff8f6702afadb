"""The models that a router can call."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from noworse.harness.live.answers import Role
from noworse.harness.tasks.base import Entrant, Task


@dataclass(frozen=True)
class Player:
    side: Role
    entrant: Entrant
    local_url: str | None = None


@dataclass(frozen=True)
class Lineup:
    task: Task
    incumbent: Player
    candidate: Player | None = None


Listener = Callable[[Player, str], Awaitable[None]]
"""Hears each piece of a reply's text as it arrives."""
