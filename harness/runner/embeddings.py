"""The embeddings that assertions ask for, inside the run's spend cap."""

from typing import TYPE_CHECKING

from noworse.core.errors import SpendCapReached

if TYPE_CHECKING:
    from noworse.harness.runner.runner import Runner


class EmbeddingSpend:
    """An assertion runs to its end before any other call starts, so it needs no reservation."""

    def __init__(self, runner: "Runner") -> None:
        self._runner = runner

    def allow(self, model: str, most_tokens: int) -> None:
        try:
            self._runner.spend_cap.require(self._cost(model, most_tokens))
        except SpendCapReached as halt:
            self._runner.stop(halt)
            raise ConnectionError(f"`max_spend` leaves no room for {model}") from None

    def charge(self, model: str, tokens: int) -> None:
        self._runner.spend_cap.spent += self._cost(model, tokens)

    def _cost(self, model: str, tokens: int) -> float:
        rate = self._runner.workspace.catalog.embedding_rate(*model.split("/", 1))
        if rate is None:
            raise ConnectionError(f"`max_spend` needs the price of {model}, under `models:`")
        return rate * tokens
