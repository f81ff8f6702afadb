"""The models that a router can call."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from noworse.harness.rollout.answers import Role
from noworse.harness.tasks.interface import CallableModel, Task


@dataclass(frozen=True)
class LiveModel:
    side: Role
    model: CallableModel
    local_url: str | None = None


@dataclass(frozen=True)
class LiveModels:
    task: Task
    incumbent: LiveModel
    candidate: LiveModel | None = None


Listener = Callable[[LiveModel, str], Awaitable[None]]
"""Hears each piece of a reply's text as it arrives."""
