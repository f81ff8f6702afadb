"""How an assertion that calls a model reaches the spend cap of the run that it scores."""

from contextvars import ContextVar
from typing import Protocol


class ScoringSpend(Protocol):
    """`model` is PROVIDER/MODEL, and is paid by its input alone."""

    def allow(self, model: str, most_tokens: int) -> None:
        """Raises `ConnectionError` if the call may not be made. As an outage, it blocks a PASS."""

    def charge(self, model: str, tokens: int) -> None: ...


scoring_spend: ContextVar[ScoringSpend | None] = ContextVar("scoring_spend", default=None)
"""None outside a run."""
