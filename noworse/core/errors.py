"""The errors that a user can act on. Any other exception is a crash."""

from collections.abc import Iterable
from difflib import get_close_matches

from msgspec import Struct


class Where(Struct, frozen=True, gc=False):
    """A place in one of the user's files."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


class NoworseError(Exception):
    """A problem with its remedy, shown without a traceback."""

    exit_code = 2

    def __init__(self, problem: str, remedy: str = "", where: Where | None = None) -> None:
        super().__init__(problem, remedy, where)
        self.problem = problem
        self.remedy = remedy
        self.where = where

    def __str__(self) -> str:
        place = f"{self.where}: " if self.where else ""
        return f"{place}{self.problem} {self.remedy}".rstrip()


class InputError(NoworseError):
    """Bad usage, spec, corpus or BAML source."""


class Halt(NoworseError):
    """The evidence cannot be gathered, so there is no verdict."""

    exit_code = 3


class ProviderError(Halt):
    """A model cannot be called at all: a dead endpoint, a bad key, a rejected parameter."""


class SpendCapReached(Halt):
    """One more call could take the run past `max_spend`."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `name`, or else lists the known ones."""
    by_folded = {option.casefold(): option for option in known}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean `{by_folded[nearest[0]]}`?"
    options = list(by_folded.values())
    shown = ", ".join(f"`{option}`" for option in options[:20])
    return f"Known: {shown}{', ...' if len(options) > 20 else ''}." if options else ""
