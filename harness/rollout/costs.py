"""Whether live requests show that the candidate costs more than its limit allows."""

from collections.abc import Iterable, Mapping
from math import sqrt
from typing import NamedTuple, Self

from noworse.core.formatting import count
from noworse.core.trials import Trial
from noworse.harness.rollout.answers import Role
from noworse.harness.tasks.interface import CallableModel

COST = "cost:"
"""How the names of these counts start."""

_UNIT = 1e-9
"""USD. Counts are whole numbers."""
_STANDARD_ERRORS = 3
"""So many, since the counts are judged again after every request."""
_MOST_UNEVEN = 20
"""However few requests the incumbent has had, it counts as one for so many of the candidate's.
Else a rollout that went to everyone early could never show anything."""


class Costs(NamedTuple):
    """Sums over one side's requests. It is stored, as a part of the triggers."""

    requests: float = 0
    total: float = 0
    squares: float = 0
    prompt_tokens: float = 0

    @classmethod
    def of(cls, model: CallableModel, trials: Iterable[Trial]) -> Self:
        """Each turn is a request. One whose cost is not known is left out."""
        priced = [
            (round(cost / _UNIT), usage.prompt)
            for trial in trials
            for turn in trial.turns
            if turn.attempts and (usage := turn.attempts[-1].usage)
            if (cost := model.cost([turn])) is not None
        ]
        costs, tokens = [cost for cost, _ in priced], sum(tokens for _, tokens in priced)
        return cls(*map(float, (len(costs), sum(costs), sum(cost**2 for cost in costs), tokens)))

    @classmethod
    def read(cls, counts: Mapping[str, float], epoch: int, side: Role) -> Self:
        return cls(*(counts.get(name, 0) for name in _names(epoch, side)))

    def counts(self, epoch: int, side: Role) -> Iterable[tuple[str, float]]:
        return zip(_names(epoch, side), self, strict=True)

    @property
    def mean(self) -> float:
        return self.total / self.requests

    @property
    def variance(self) -> float:
        return max(0.0, self.squares / self.requests - self.mean**2)


def _names(epoch: int, side: Role) -> list[str]:
    return [f"{COST}{epoch}:{side}:{field}" for field in Costs._fields]


def overrun(candidate: Costs, incumbent: Costs, limit: float) -> str | None:
    """The reason to roll back. A few expensive replies are none, until they are shown to recur."""
    if not (candidate.requests and incumbent.prompt_tokens):
        return None
    # The candidate's users may have longer conversations, which would cost the incumbent more too.
    sizes = [each.prompt_tokens / each.requests for each in (candidate, incumbent)]
    usual = incumbent.mean * (longer := max(1.0, sizes[0] / sizes[1]))
    # At the limit, both sides would vary alike. One's sample may not have met its rare calls yet.
    variance = max(candidate.variance, incumbent.variance * (limit * longer) ** 2)
    others = max(incumbent.requests, candidate.requests / _MOST_UNEVEN)
    error = sqrt(variance / candidate.requests + variance / others)
    if candidate.mean - _STANDARD_ERRORS * error <= limit * usual or not usual:
        return None
    return (
        f"Over {count(int(candidate.requests), 'request')}, the candidate cost "
        f"{candidate.mean / usual:.2f}x what the incumbent does (`cost_ratio` allows {limit:.3g}x)."
    )
