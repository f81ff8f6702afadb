"""What a fleet has counted: totals for people, and the last minutes for the triggers."""

from collections import Counter
from collections.abc import Mapping

from noworse.harness.rollout.database import Database

SPANS = 3
"""The window is cut into so many parts, and a latency breach must show in each."""


class Counts:
    def __init__(self, database: Database, migration: str) -> None:
        self._run = database.run
        self._migration = migration

    def add(self, amounts: Mapping[str, float]) -> None:
        # In one order everywhere, so that two transactions never wait for each other.
        for name, amount in sorted(amounts.items()):
            self._run(
                "INSERT INTO noworse_totals VALUES (?, ?, ?) ON CONFLICT (migration, name) "
                "DO UPDATE SET amount = noworse_totals.amount + excluded.amount",
                self._migration,
                name,
                amount,
            )

    def totals(self) -> dict[str, float]:
        statement = "SELECT name, amount FROM noworse_totals WHERE migration = ? ORDER BY name"
        return dict(self._run(statement, self._migration))

    def add_recent(self, amounts: Mapping[tuple[int, str], float]) -> None:
        """`amounts` is by epoch and name."""
        for (epoch, name), amount in sorted(amounts.items()):
            self._run(
                "INSERT INTO noworse_recent VALUES (?, ?, CAST({now} AS BIGINT), ?, ?) "
                "ON CONFLICT (migration, epoch, slot, name) "
                "DO UPDATE SET amount = noworse_recent.amount + excluded.amount",
                self._migration,
                epoch,
                name,
                amount,
            )

    def recent(self, epoch: int, window: int) -> list[Counter[str]]:
        """The counts of each span of the window, newest first."""
        rows = self._run(
            "SELECT (CAST({now} AS BIGINT) - slot) * ? / ? AS span, name, sum(amount) "
            "FROM noworse_recent WHERE migration = ? AND epoch = ? GROUP BY span, name",
            SPANS,
            window,
            self._migration,
            epoch,
        )
        return [
            Counter({name: int(amount) for at, name, amount in rows if at == span})
            for span in range(SPANS)
        ]

    def forget_before(self, window: int) -> None:
        statement = "DELETE FROM noworse_recent WHERE migration = ? AND slot < {now} - ?"
        self._run(statement, self._migration, window + 1)
