"""What is known about a model: its price, its limit and its end date."""

from datetime import date
from math import prod

from msgspec import Struct

from noworse.core.trials import Usage

STANDARD = "standard"
_SERVICE_TIERS = {"default": STANDARD, "": STANDARD, "fast": "priority", "auto": ""}


def service_tier(named: object) -> str:
    """One name for a tier, however its vendor spells it. Empty where that is left open."""
    if not (named and isinstance(named, str)):
        return ""
    name = named[:40].lower().removeprefix("on_demand").lstrip("_")
    return _SERVICE_TIERS.get(name, name)


class Rates(Struct, frozen=True, omit_defaults=True):
    """USD per million tokens. A cache rate that is not given is the input rate."""

    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = None
    cache_write_1h: float | None = None

    @property
    def typical(self) -> float:
        """One figure to rank by, for a call that reads three tokens for each that it writes."""
        return 3 * self.input + self.output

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
    by_service: tuple[tuple[str, "Price"], ...] = ()
    """For a reply that names another service tier than the one asked for."""
    factors: tuple[tuple[str, float], ...] = ()
    """The same for its speed and its region, which multiply the cost."""
    other: "Price | None" = None
    """The other table's lower price, where the two tables disagree."""
    second_table: bool = False

    def cost(self, usage: Usage) -> float:
        return max(self.costs(usage))

    def costs(self, usage: Usage) -> tuple[float, float]:
        """By the first table and by the second. A price that is not in dispute holds for both."""
        own = self._listed(usage)
        other = self.other._listed(usage) if self.other else own
        return (other, own) if self.second_table else (own, other)

    def _listed(self, usage: Usage) -> float:
        price, factor = self, 1.0
        if usage.served:
            price = next((each for name, each in self.by_service if name in usage.served), self)
            factor = prod(each for name, each in self.factors if name in usage.served)
        for above, rates in reversed(price.tiers):
            if usage.prompt > above:
                return rates.cost(usage) * factor
        return price.rates.cost(usage) * factor


class ModelFacts(Struct, frozen=True, omit_defaults=True):
    """None is unknown: never free, unlimited or safe."""

    price: Price | None = None
    context: int | None = None
    shutdown: date | None = None
    successor: str | None = None
