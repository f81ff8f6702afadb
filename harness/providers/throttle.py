"""How many requests one model gets at a time: it narrows when throttled, and widens again."""

import asyncio
from collections import deque
from time import monotonic

from aiolimiter import AsyncLimiter


class Throttle:
    def __init__(self, most: int, rpm: float | None = None) -> None:
        self._most = most
        self._width = float(most)
        self._busy = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._narrowed_at = 0.0
        self._resume_at = 0.0
        # Evenly spaced: providers also enforce a per-minute limit over shorter spans.
        self._rate = AsyncLimiter(1, 60 / rpm) if rpm else None

    async def __aenter__(self) -> float:
        """Waits for a place, and gives the time at which it was granted."""
        place = asyncio.get_running_loop().create_future()
        self._waiting.append(place)
        self._admit()
        try:
            await place
            while (pause := self._resume_at - monotonic()) > 0:
                await asyncio.sleep(pause)
            if self._rate:
                await self._rate.acquire()
        except asyncio.CancelledError:
            if not place.cancelled():
                await self.__aexit__()
            raise
        return monotonic()

    async def __aexit__(self, *_: object) -> None:
        self._busy -= 1
        self._admit()

    def _admit(self) -> None:
        while self._waiting and self._busy < int(self._width):
            if not (place := self._waiting.popleft()).done():
                self._busy += 1
                place.set_result(None)

    def widen(self) -> None:
        self._width = min(self._most, self._width + 1 / self._width)

    def narrow(self, granted_at: float, pause: float) -> None:
        self._resume_at = max(self._resume_at, monotonic() + pause)
        # One burst of refusals is one signal, however many requests were in it.
        if granted_at > self._narrowed_at:
            self._width = max(1.0, self._width / 2)
            self._narrowed_at = monotonic()
