"""The process that joins a Ray cluster for the driver, and passes messages to and from workers.

Ray ends a process whose cluster has died with exit code 1, which would read as a verdict. It also
takes over signals and prints to standard output. So only this process imports it.

Standard input takes `(worker, orders)`. Standard output gives `("ready", workers, None)` or
`("failed", 0, reason)`, and then `("replies", worker, replies)` and `("lost", worker, None)`.
"""

import asyncio
import os
import sys
from importlib.metadata import version
from typing import Any, NoReturn

from noworse.harness.cluster.protocol import frame, read_frame
from noworse.harness.cluster.worker import Worker

MOST_WORKERS = 16
_START_SECONDS = 60
_SILENT_SECONDS = 30


class _Relay:
    def __init__(self, output: int) -> None:
        self._output = os.fdopen(output, "wb")
        self._orders: list[asyncio.Queue[bytes]] = []

    async def run(self, address: str) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._take_orders())
            try:
                actors = await _started(await asyncio.to_thread(_join, address))
            except Exception as error:
                self._tell("failed", 0, _reason(error))
                return
            self._orders += [asyncio.Queue() for _ in actors]
            self._tell("ready", len(actors), None)
            for index, actor in enumerate(actors):
                group.create_task(self._serve(index, actor))

    def _tell(self, kind: str, worker: int, content: object) -> None:
        self._output.write(frame((kind, worker, content)))
        self._output.flush()

    async def _take_orders(self) -> NoReturn:
        stream = asyncio.StreamReader()
        loop = asyncio.get_running_loop()
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(stream), sys.stdin)
        try:
            while True:
                index, orders = await read_frame(stream)
                self._orders[index].put_nowait(orders)
        finally:
            # The driver has gone. Ray may be blocking a thread, and it ends the actors by itself.
            os._exit(0)

    async def _serve(self, index: int, actor: Any) -> None:
        import ray

        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._send(index, actor))
                group.create_task(self._receive(index, actor))
        except* (ray.exceptions.RayError, TimeoutError):
            self._tell("lost", index, None)
            await asyncio.to_thread(ray.kill, actor)

    async def _send(self, index: int, actor: Any) -> NoReturn:
        """One message at a time, so that the busier the relay is, the more each one carries."""
        queue = self._orders[index]
        while True:
            batches = [await queue.get(), *(queue.get_nowait() for _ in range(queue.qsize()))]
            await actor.send.remote(batches)

    async def _receive(self, index: int, actor: Any) -> NoReturn:
        while True:
            async with asyncio.timeout(_SILENT_SECONDS):
                self._tell("replies", index, await actor.receive.remote())


def _join(address: str) -> list[Any]:
    import ray

    ray.init(address, log_to_driver=False)
    cores = int(ray.available_resources().get("CPU", 0))
    maker = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(Worker)
    return [maker.remote() for _ in range(min(max(cores, 1), MOST_WORKERS))]


async def _started(actors: list[Any]) -> list[Any]:
    """Those that came up in time. One is enough."""
    starts = [asyncio.ensure_future(actor.start.remote()) for actor in actors]
    done, _ = await asyncio.wait(starts, timeout=_START_SECONDS)
    versions = {start: start.result() for start in done if not start.exception()}
    if others := set(versions.values()) - {version("noworse")}:
        raise RuntimeError(f"a node has noworse {min(others)}, and this is {version('noworse')}")
    if not versions:
        error = next((start.exception() for start in done), None)
        raise error or RuntimeError(f"no CPU came free within {_START_SECONDS} s")
    return [actor for actor, start in zip(actors, starts, strict=True) if start in versions]


def _reason(error: Exception) -> str:
    """Ray's messages end with the cause, after a remote traceback or a list of ids."""
    return (str(error).strip() or type(error).__name__).splitlines()[-1]


if __name__ == "__main__":
    own_output = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    asyncio.run(_Relay(own_output).run(sys.argv[1]))
