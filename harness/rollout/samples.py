"""The shadow queue, and the thread that redacts requests on their way into it."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec

from noworse.harness.rollout.database import Database
from noworse.logs.pool import normalised_key
from noworse.redaction.redactor import Redactor

MAX_SAMPLE_BYTES = 256 << 10
LEASE_SECONDS = 10
"""A worker renews it while it works, so the samples of a killed one come free this soon."""

SETTLE_SECONDS = 30
"""How long a conversation that stopped at a tool call waits for its next request."""
_WAITING = 500
_BATCH = 100
_log = logging.getLogger("noworse")


ShadowCase = Callable[[dict[str, Any]], tuple[Any, int]]


class Sample(NamedTuple):
    id: str
    length: int
    """Of the requests of one user's turn, the longest holds the most results of tools."""
    input: str
    """A case's input, as JSON."""


class SampleQueue:
    def __init__(self, database: Database, migration: str) -> None:
        self._database = database
        self._run = database.run
        self._migration = migration

    def __len__(self) -> int:
        statement = "SELECT count(*) FROM noworse_samples WHERE migration = ?"
        return int(self._run(statement, self._migration)[0][0])

    def put(self, samples: Sequence[tuple[Sample, float]], capacity: int) -> int:
        """Each comes with the seconds that it should wait. Gives the number that found room."""
        with self._database.transaction():
            fitting = samples[: max(0, capacity - len(self))]
            for (id, length, text), delay in sorted(fitting):
                self._run(
                    "INSERT INTO noworse_samples VALUES (?, ?, ?, {now} + ?, 0, ?) "
                    "ON CONFLICT (migration, id) DO UPDATE SET length = excluded.length, "
                    "ready_at = excluded.ready_at, input = excluded.input "
                    "WHERE excluded.length > noworse_samples.length",
                    *(self._migration, id, length, delay, text),
                )
        return len(fitting)

    def lease(self, most: int, early: float = 0.0) -> list[Sample]:
        """Samples that no other worker holds, and that are ready within `early` seconds."""
        rows = self._run(
            "WITH free AS MATERIALIZED (SELECT id FROM noworse_samples WHERE migration = ? "
            "AND ready_at <= {now} + ? AND leased_until <= {now} "
            "ORDER BY ready_at LIMIT ? {skip_locked}) "
            "UPDATE noworse_samples SET leased_until = {now} + ? "
            "WHERE migration = ? AND id IN (SELECT id FROM free) RETURNING id, length, input",
            *(self._migration, early, most, LEASE_SECONDS, self._migration),
        )
        return [Sample(*row) for row in rows]

    def renew(self, samples: Sequence[Sample]) -> None:
        self._update(samples, f"leased_until = {{now}} + {LEASE_SECONDS}")

    def give_back(self, samples: Sequence[Sample]) -> None:
        """To the end of the queue, so that a few that always fail do not block the rest."""
        self._update(samples, "leased_until = 0, ready_at = {now}")

    def remove(self, samples: Sequence[Sample]) -> None:
        """One that has grown since it was leased stays."""
        statement = "DELETE FROM noworse_samples WHERE migration = ? AND id = ? AND length = ?"
        for sample in samples:
            self._run(statement, self._migration, sample.id, sample.length)

    def _update(self, samples: Sequence[Sample], assignments: str) -> None:
        statement = f"UPDATE noworse_samples SET {assignments} WHERE migration = ? AND id = ?"
        for sample in samples:
            self._run(statement, self._migration, sample.id)


class Sampler:
    """`offer` never waits and never raises. Whatever is not stored is counted as dropped."""

    def __init__(
        self,
        samples: SampleQueue,
        capacity: int,
        redactor: Redactor | None,
        count: Callable[[str], None],
    ) -> None:
        self._samples, self._capacity = samples, capacity
        self._redactor, self._count = redactor, count
        self._waiting: queue.SimpleQueue[tuple[bytes, ShadowCase, bool] | None] = (
            queue.SimpleQueue()
        )
        self._warned: set[str] = set()
        self._thread = threading.Thread(target=self._work, name="noworse-sampler", daemon=True)
        self._thread.start()

    def offer(self, text: bytes, shadow_case: ShadowCase, unfinished: bool) -> None:
        if len(text) > MAX_SAMPLE_BYTES:
            self._count("dropped:too_large")
        elif self._waiting.qsize() >= _WAITING:
            self._count("dropped:busy")
        else:
            self._waiting.put((text, shadow_case, unfinished))

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join()

    def _work(self) -> None:
        batch: list[tuple[Sample, float]] = []
        while offered := self._waiting.get():
            text, shadow_case, unfinished = offered
            if sample := self._redacted(text, shadow_case):
                batch.append((sample, SETTLE_SECONDS * unfinished))
            if len(batch) >= _BATCH or self._waiting.empty():
                self._store(batch)
                batch = []
            # Lets a request have the interpreter now, and not at the end of a 5 ms time slice.
            time.sleep(0)
        self._store(batch)

    def _redacted(self, text: bytes, shadow_case: ShadowCase) -> Sample | None:
        try:
            given = msgspec.json.decode(text)
            given = self._redactor.redact(given) if self._redactor else given
            shared, length = shadow_case(given)
            return Sample(normalised_key(shared), length, msgspec.json.encode(given).decode())
        except Exception as error:
            self._drop(1, "redaction", type(error).__name__)
            return None

    def _store(self, batch: list[tuple[Sample, float]]) -> None:
        try:
            stored = self._samples.put(batch, self._capacity) if batch else 0
        except Exception as error:
            self._drop(len(batch), "store", str(error))
            return
        for _ in range(stored):
            self._count("sampled")
        self._drop(len(batch) - stored, "queue_full", "Run `noworse shadow` to drain it.")

    def _drop(self, number: int, cause: str, detail: str) -> None:
        for _ in range(number):
            self._count(f"dropped:{cause}")
        if number and cause not in self._warned:
            self._warned.add(cause)
            _log.warning("Shadow samples are being dropped (%s): %s", cause, detail)
