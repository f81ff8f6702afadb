"""Progress on standard error: one live line on a terminal, and plain lines anywhere else."""

from time import monotonic
from typing import Self

from rich.console import Console
from rich.status import Status
from rich.text import Text

from noworse.core.formatting import count, plain, usd
from noworse.harness.runner.progress import Progress


class ConsoleProgress(Progress):
    def __init__(self, console: Console) -> None:
        self._console = console
        self._status = Status("", console=console, refresh_per_second=4)
        self._live = console.is_terminal
        self._interval = 0.25 if self._live else 10.0
        self._stage = "Checking"
        self._due = 0.0

    def __enter__(self) -> Self:
        if self._live:
            self._status.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._status.stop()

    def say(self, text: str) -> None:
        self._console.print(Text(plain(text)), soft_wrap=True)

    def stage(self, text: str) -> None:
        self._stage, self._due = text, 0.0

    def count(self, paid: int, reused: int, spent: float) -> None:
        if (now := monotonic()) < self._due or not (paid or reused):
            return
        self._due = now + self._interval
        stored = f", {reused:,} reused" if reused else ""
        line = f"{self._stage}: {count(paid, 'call')}{stored}, {usd(spent)}"
        if self._live:
            self._status.update(Text(plain(line)))
        else:
            self.say(line)
