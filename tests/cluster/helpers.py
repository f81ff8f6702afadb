"""What the tests on a cluster share."""

import asyncio
import time

from testkit.project import right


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
