"""One process of an app, with its children, and the strongest block that this machine has.

A namespace needs root or user namespaces. In one, every name resolves to a loopback address, so an
app that rejects private addresses rejects an allowed host too. UDP is dropped, even to an allowed
host, and gives no finding if it is sent to an address. `localhost`, `127.0.0.1` and `[::1]` are one
host.
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack
from typing import Literal, Self

from yarl import URL

from noworse.core.errors import InputError, Where
from noworse.harness.tasks.app.sandbox.hosts import LOOPBACK, Host, read_hosts
from noworse.harness.tasks.app.sandbox.keeper import Keeper, keeping, no_namespace, why_no_namespace
from noworse.harness.tasks.app.sandbox.namespace import Namespace
from noworse.harness.tasks.app.sandbox.runtimes import RuntimeBlock

_WEB_PROXIES = ("http_proxy", "https_proxy", "all_proxy")


class Sandbox:
    def __init__(
        self,
        allow: Sequence[str] | Literal["all"],
        ports_out: Iterable[int],
        port_in: int | None,
        loads_hooks: bool,
        where: Where | None = None,
    ) -> None:
        """`ports_out` are noworse's own, on loopback. `port_in` is where the app will listen."""
        own = [Host(LOOPBACK, port) for port in ports_out]
        self._allowed = None if allow == "all" else [*read_hosts(allow), *own]
        self.port_in = port_in
        """Once entered, where noworse reaches the app's server."""
        self._loads_hooks, self._where = loads_hooks, where
        self._keeper: Keeper | None = None
        self._block: Namespace | RuntimeBlock | None = None
        self._refused: list[Host] = []
        self._resources = AsyncExitStack()

    async def __aenter__(self) -> Self:
        """Raises `InputError` if nothing here can hold the app."""
        async with AsyncExitStack() as resources:
            if sys.platform == "linux":
                confine = self._allowed is not None
                self._keeper = await resources.enter_async_context(keeping(confine))
            if self._allowed is not None:
                await self._confine(self._allowed, resources.enter_context(ExitStack()))
            self._resources = resources.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.blocked()
        self._block = None
        await self._resources.aclose()

    def command(self, argv: Sequence[str]) -> list[str]:
        """To be started by this process itself."""
        return self._keeper.command(argv) if self._keeper else list(argv)

    def env(self, env: Mapping[str, str]) -> dict[str, str]:
        kept = {name: value for name, value in env.items() if self._keeps(name, value)}
        return self._block.env(kept) if isinstance(self._block, RuntimeBlock) else kept

    def blocked(self) -> list[Host]:
        """Every connection that has failed for the app by now is among them."""
        if self._block:
            self._refused = self._block.refused()
        return self._refused

    def _keeps(self, name: str, value: str) -> bool:
        """Through a web proxy, the finding would name the proxy, and allowing that opens all."""
        if self._allowed is None or name.lower() not in _WEB_PROXIES:
            return True
        try:
            url = URL(value if "://" in value else f"http://{value}")
        except ValueError:
            return False
        return Host(url.host or "", url.port or 0).plain in [each.plain for each in self._allowed]

    async def _confine(self, allowed: Sequence[Host], resources: ExitStack) -> None:
        failure = await self._try_namespace(allowed, resources)
        if failure is None:
            return
        if not self._loads_hooks:
            raise unconfined(failure, self._where)
        self._block = RuntimeBlock(allowed, resources)

    async def _try_namespace(self, allowed: Sequence[Host], resources: ExitStack) -> str | None:
        """Gives the reason if there is none."""
        if not self._keeper:
            return str(why_no_namespace())
        if not self._keeper.namespaces:
            return no_namespace(self._keeper.failure)
        namespace = Namespace(self._keeper, resources)
        try:
            await namespace.open(allowed)
        except OSError as error:
            resources.close()
            self._keeper.namespaces = ""
            return no_namespace(str(error))
        self._block = namespace
        self.port_in = self.port_in and namespace.let_in(self.port_in)
        return None


def unconfined(reason: str, where: Where | None) -> InputError:
    return InputError(
        f"The app's connections cannot be blocked, so it is not run. {reason}, and the command "
        "does not start Python or Node in a way that noworse can hook into.",
        "Start it with `python` or `node`, or run on Linux with user namespaces. "
        "`allow: all` runs it with no block, and its side effects are then real.",
        where,
    )
