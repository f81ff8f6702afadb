"""Bounds on the drop in acceptable answers, from a stream of pairs of which a coin picks some.

A pair's `d` is 1 if only the incumbent's answer is acceptable, -1 if only the candidate's is, and
otherwise 0. The judge sorts pairs into strata, and `guess` is the mean `d` of a stratum so far:

    z = guess + picked * (d - guess) / chance

Whatever the judge says, `z` has the true drop as its mean. So a bet against a true limit cannot
be expected to grow, and by Ville's inequality it ever reaches 1 / risk with at most that risk.
"""

from math import log
from typing import NamedTuple

import numpy as np

from noworse.harness.statistics.bounds import Floats
from noworse.harness.statistics.observations import Counts, Flags

BETTER, TIE, WORSE, UNSURE, SETTLED = range(5)
"""A settled pair has a `d` of 0 whoever reads it."""

_D = np.array([-1.0, 0.0, 1.0])
# Made-up counts of each `d` and each stratum. Wrong ones cost labels, and never raise the risk.
_WITH_JUDGE = np.array([[2, 1, 0.2], [0.25, 7.5, 0.25], [0.2, 1, 2], [0.5, 2, 0.5], [0, 1, 0]])
_WITHOUT_JUDGE = np.array([[0.5, 4, 0.5]] * 4 + [[0, 1, 0]])
_USUAL_STRATA = np.array([1.0, 8, 1, 0.2, 0.2])

_MOST_AT_STAKE = 0.9
_DOUBT = 100
"""Labels before the stake follows the data more than the hope of an equal candidate."""
_LEAST_GAP = 0.02
_HALVINGS = 11


class Bets(NamedTuple):
    """One direction of the test, written as a bet that the mean of `z` is below a limit."""

    z: Floats
    largest: Floats
    """The most that each `z` could have been, as known before its pair was drawn."""
    stakes: Floats

    def best(self, limit: float) -> float:
        """The logarithm of the most that the bet ever held."""
        most = _MOST_AT_STAKE / np.maximum(self.largest - limit, 1e-9)
        gains = np.log1p(np.minimum(self.stakes, most) * (limit - self.z))
        return float(gains.cumsum().max(initial=0.0))

    def bound(self, risk: float, start: float) -> float | None:
        """The lowest limit that is won. The search tries `start` first, so it is exact there."""
        goal, lost, won, limit = -log(risk), -1.0, 1.0, start
        for _ in range(_HALVINGS):
            lost, won = (lost, limit) if self.best(limit) >= goal else (limit, won)
            limit = (lost + won) / 2
        return won if won < 1 else None


class Betting:
    """`least` and `most` bound each pair's `d`, and differ where a label is missing."""

    def __init__(
        self,
        strata: Counts,
        chance: Floats,
        picked: Flags,
        least: Floats,
        most: Floats,
        margin: float,
    ) -> None:
        self._margin, self._gap = margin, max(margin, _LEAST_GAP)
        rows, picked = np.arange(len(strata)), picked & (strata != SETTLED)
        known = picked & (least == most)
        seen, met = np.zeros((len(rows) + 1, 5, 3)), np.zeros((len(rows) + 1, 5))
        # One row down, so that each pair's guess and stake rest on earlier pairs alone.
        seen[rows[known] + 1, strata[known], least[known].astype(np.intp) + 1] = 1
        met[rows + 1, strata] = 1
        seen, met = seen.cumsum(0), met.cumsum(0)
        beliefs = seen + (_WITH_JUDGE if (chance < 1).any() else _WITHOUT_JUDGE)
        totals, shares = beliefs.sum(2), (met + _USUAL_STRATA)
        shares /= shares.sum(1, keepdims=True)
        guesses = (beliefs[..., 2] - beliefs[..., 0]) / totals
        spreads = (beliefs[..., 2] + beliefs[..., 0]) / totals - guesses**2
        coins = np.append(chance, chance[-1:] if len(chance) else 1.0)[:, None]
        self._mean = (shares * guesses).sum(1)
        self._variance = (shares * (spreads / coins + guesses**2)).sum(1) - self._mean**2
        self._labels = np.append(0, known.cumsum())
        self._seen, self._met, self._guesses = seen[-1], met[-1], guesses[-1]
        self._picked_share = float(coins[-1, 0] * (1 - shares[-1, SETTLED]))

        def bets(sign: int, worst: Floats) -> Bets:
            own, unsettled = sign * guesses[rows, strata], sign * guesses[:-1, :SETTLED]
            largest = (unsettled + (1 - unsettled) / coins[:-1]).max(1)
            gaps = self._gaps(sign)[:-1]
            stakes = gaps / (self._variance[:-1] + gaps**2)
            return Bets(own + picked * (worst - own) / chance, largest, stakes)

        # A missing label counts against whichever verdict is being tested.
        self.inside, self.outside = bets(1, most), bets(-1, -least)

    def high(self, risk: float) -> float | None:
        return self.inside.bound(risk, self._margin)

    def low(self, risk: float) -> float | None:
        # Just past the margin, since a failure must show a drop that is over it.
        mirrored = self.outside.bound(risk, -self._margin - 1e-9)
        return None if mirrored is None else -mirrored

    @property
    def drop(self) -> float | None:
        """Each stratum's mean label, by its share of all pairs. None before the first label."""
        labels = self._seen.sum(1)
        if not labels.any():
            return 0.0 if self._met.any() and not self._met[:SETTLED].any() else None
        means = np.where(labels > 0, self._seen @ _D / np.maximum(labels, 1), self._guesses)
        return float(self._met @ means / self._met.sum())

    def labels_left(self, risk: float) -> float:
        """A forecast: how many more it takes for the nearer of the two bets to be won."""
        needs = []
        for sign, bets in ((1, self.inside), (-1, self.outside)):
            if sign < 0 and self._mean[-1] <= self._margin:
                continue
            gap, variance = float(self._gaps(sign)[-1]), float(self._variance[-1])
            largest = float(bets.largest[-1]) if len(bets.largest) else 1.0
            stake = min(gap / (variance + gap**2), _MOST_AT_STAKE / largest)
            growth = stake * gap - stake**2 * (variance + gap**2) / 2
            needs.append(max(0.0, -log(risk) - bets.best(sign * self._margin)) / growth)
        return min(needs) * self._picked_share

    def _gaps(self, sign: int) -> Floats:
        """How far the drop is taken to be from the margin, for Kelly's stake."""
        seen = sign * (self._margin - self._mean)
        shrunk = (self._labels * seen + _DOUBT * self._gap) / (self._labels + _DOUBT)
        gaps: Floats = np.maximum(shrunk, self._gap)
        return gaps
