"""How long a case's own work would have taken, if the cases beside it only made it queue."""

import time


class SharedClock:
    """It runs at 1/n of real time while the app works on n cases.

    So it gives the least that the work can take alone, and real time gives the most.
    """

    def __init__(self) -> None:
        self._cases = 0
        self._read_at = time.monotonic()
        self._lost = 0.0

    def change(self, cases: int) -> float:
        """Add or take away cases. Gives the seconds by which it has fallen behind so far."""
        now = time.monotonic()
        if self._cases > 1:
            self._lost += (now - self._read_at) * (1 - 1 / self._cases)
        self._cases, self._read_at = self._cases + cases, now
        return self._lost
