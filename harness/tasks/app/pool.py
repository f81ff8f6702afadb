"""One side's warm processes, and which of them takes a case."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from noworse.core.errors import InputError
from noworse.harness.tasks.app.case_run import CaseRun
from noworse.harness.tasks.app.processes import AppProcess


@dataclass(eq=False)
class PooledProcess:
    process: AppProcess
    runs: dict[str, CaseRun] = field(default_factory=dict)
    """The cases that are in it now, by tag."""
    load: int = 0
    ready: bool = False
    awake: bool = False
    """It has shown that its start is over. A command does so only by a call or an answer."""
    seen: set[str] = field(default_factory=set)
    """The digests of the cases that it has answered."""
    last_answer: float = 0.0
    retired: bool = False
    """It takes no new case, and is closed once it is empty."""

    @property
    def usable(self) -> bool:
        return not (self.retired or self.process.ended)


class Pool:
    """While `shared`, one process takes all cases at once. Otherwise each takes one at a time."""

    def __init__(self, make: Callable[[str], AppProcess], shared: bool) -> None:
        self.shared = shared
        self.members: dict[str, PooledProcess] = {}
        """By the token in each one's address for the proxy."""
        self._make = make
        self._changed = asyncio.Event()
        self._closing: set[asyncio.Task[None]] = set()
        self._error: InputError | None = None

    @asynccontextmanager
    async def place(self) -> AsyncIterator[PooledProcess]:
        """Raises `InputError` for an app that does not start."""
        member = await self._member()
        try:
            yield member
        finally:
            member.load -= 1
            self._close_spent()
            self.wake(member)

    def wake(self, member: PooledProcess) -> None:
        member.awake = True
        self._changed.set()

    def stop_sharing(self) -> None:
        self.shared = False
        self._changed.set()

    async def close(self) -> None:
        members, self.members = list(self.members.values()), {}
        await asyncio.gather(*(each.process.close() for each in members), *self._closing)

    async def _member(self) -> PooledProcess:
        while not self._error:
            usable = [each for each in self.members.values() if each.usable]
            for member in usable:
                # Its first case runs alone, and shows whether its calls name their case.
                if member.ready and (not member.load or (self.shared and member.seen)):
                    member.load += 1
                    return member
            # One start at a time: by its end, those that run may have done the work.
            if not usable or (not self.shared and all(each.awake for each in usable)):
                return await self._start()
            self._changed.clear()
            await self._changed.wait()
        raise self._error

    async def _start(self) -> PooledProcess:
        token = secrets.token_hex(12)
        member = self.members[token] = PooledProcess(self._make(token), load=1)
        try:
            await member.process.open()
        except InputError as error:
            self._error = error
            raise
        finally:
            self._changed.set()
        member.ready, member.awake = True, not member.process.launch.app.command
        return member

    def _close_spent(self) -> None:
        for token, member in list(self.members.items()):
            if not (member.usable or member.load):
                del self.members[token]
                self._closing.add(task := asyncio.create_task(member.process.close()))
                task.add_done_callback(self._closing.discard)
