import asyncio
import time

import pytest

from tests.cluster.nodes import ray_nodes
from tests.support.project import right
from tests.tasks.conftest import shop

__all__ = ["shop"]


class Gauge:
    """A model that notes when each request came, and how many were in flight."""

    def __init__(self, delay=0.0, reply=right):
        self.delay, self.reply = delay, reply
        self.busy = 0
        self.times, self.crowds = [], []

    async def __call__(self, asked):
        self.busy += 1
        self.times.append(time.monotonic())
        self.crowds.append(self.busy)
        try:
            await self.wait()
        finally:
            self.busy -= 1
        return self.reply(asked)

    async def wait(self):
        await asyncio.sleep(self.delay)


def joinable(nodes, monkeypatch):
    for name, value in nodes.env.items():
        monkeypatch.setenv(name, value)
    return nodes


@pytest.fixture(scope="module")
def running_nodes():
    with ray_nodes(2, ON_A_NODE="yes") as nodes:
        yield nodes


@pytest.fixture
def nodes(running_nodes, monkeypatch):
    """A head and two nodes for workers, with their CPUs free."""
    running_nodes.order("idle")
    return joinable(running_nodes, monkeypatch)
