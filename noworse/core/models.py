"""What is known about a model: its price, its limit and its end date."""

from datetime import date

from msgspec import Struct

from noworse.core.trials import Usage


class Rates(Struct, frozen=True, omit_defaults=True):
    """USD per million tokens. A cache rate that is not given is the input rate."""

    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = None
    cache_write_1h: float | None = None

    def cost(self, usage: Usage) -> float:
        read = self.input if self.cached_input is None else self.cached_input
        write = self.input if self.cache_write is None else self.cache_write
        write_1h = write if self.cache_write_1h is None else self.cache_write_1h
        return (
            usage.input * self.input
            + usage.output * self.output
            + usage.cached * read
            + usage.cache_write * write
            + usage.cache_write_1h * write_1h
        ) / 1e6


class Price(Struct, frozen=True, omit_defaults=True):
    rates: Rates
    source: str
    tiers: tuple[tuple[int, Rates], ...] = ()
    """Rates for a whole call whose prompt is longer than so many tokens, in rising order."""

    def cost(self, usage: Usage) -> float:
        for above, rates in reversed(self.tiers):
            if usage.prompt > above:
                return rates.cost(usage)
        return self.rates.cost(usage)


class ModelFacts(Struct, frozen=True, omit_defaults=True):
    """None is unknown: never free, unlimited or safe."""

    price: Price | None = None
    context: int | None = None
    shutdown: date | None = None
    successor: str | None = None
