"""Keeps the calls of a run, those in flight included, under `max_spend`."""

import asyncio

from noworse.core.errors import SpendCapReached


class SpendCap:
    """Each call in flight holds a reservation until its real cost is known."""

    def __init__(self, cap: float) -> None:
        self.cap = cap
        self.spent = 0.0
        self._reserved = 0.0
        self._in_flight = 0
        self._settled = asyncio.Event()

    async def reserve(self, amount: float) -> None:
        """Waits while calls in flight may yet leave room, and raises once they cannot."""
        while self._in_flight and not self._has_room(amount):
            self._settled.clear()
            await self._settled.wait()
        self.require(amount)
        self._reserved += amount
        self._in_flight += 1

    def require(self, amount: float) -> None:
        if not self._has_room(amount):
            raise SpendCapReached(
                f"The spend cap stopped the run at ${self.spent:.4g} of ${self.cap:g}.",
                "Raise `max_spend` and run again; finished calls are kept.",
            )

    def _has_room(self, amount: float) -> bool:
        return self.spent + self._reserved + amount <= self.cap

    def settle(self, reserved: float, cost: float) -> None:
        self._in_flight -= 1
        self._reserved = self._reserved - reserved if self._in_flight else 0.0
        self.spent += cost
        self._settled.set()
