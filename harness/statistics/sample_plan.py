"""How far one candidate has come through a large corpus.

Each case has a depth: the place in the random order up to which cases like it are drawn, plus the
number of cases for each whole round. A case runs once the depth is past its own place. So the
cases of any set that lie before the set's least depth are a random sample of that set, whatever
else has run. Only those count in its figures.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from noworse.core.evidence import ALL_UP_TO
from noworse.core.verdicts import Budget
from noworse.harness.statistics import schedule
from noworse.harness.statistics.bounds import Floats, Level
from noworse.harness.statistics.observations import Counts, Flags
from noworse.harness.statistics.schedule import EARLY_GROWTH, FEWEST_PAIRS, Look
from noworse.harness.statistics.strata import Strata

FAIR_SHARE = 30
"""So many cases of each tag and requirement run before a PASS."""


class SamplePlan:
    def __init__(self, strata: Strata) -> None:
        self.strata, self._sampling = strata, strata.columns.sampling
        self._places, self._size = strata.everything, len(strata.everything)
        self._depth: Counts = np.zeros(self._size, np.intp)
        self._wide: Counts = self._depth.copy()
        """The same for the candidate alone. The incumbent follows where the candidate fails."""
        self._retried: Flags = np.zeros(self._size, np.bool_)
        self.probed: Flags = self._retried.copy()
        self.staggered: Flags = self._retried.copy()
        """The cases that the candidate ran first, and not at one time with the incumbent."""
        self.covered = False
        """Whether all that must run before a PASS is planned."""

    def planned(self) -> Counts:
        """For each case, the runs of both models."""
        runs: Counts = self._depth // self._size + (self._places < self._depth % self._size)
        critical = self.strata.columns.critical & (runs > 0)
        runs[critical] = np.maximum(runs[critical], self._sampling.repeats)
        runs[self._retried] = np.maximum(runs, self.needed() + 1)[self._retried]
        return np.minimum(runs, self._sampling.max_repeats)

    def needed(self) -> Counts:
        """For each case, the answers that it takes once it is drawn."""
        return np.where(self.strata.columns.critical, self._sampling.repeats, 1)

    def drawn(self) -> Flags:
        """The cases that the candidate runs."""
        return self._places < np.maximum(self._depth, self._wide)

    def sample(self, scope: Counts, *, wide: bool = False) -> Counts:
        """The random sample of these cases that both models run, or with `wide` the candidate."""
        depth = self._depth_of(scope, wide)
        return scope[: scope.searchsorted(depth.min(initial=self._size))]

    def is_whole(self, scope: Counts) -> bool:
        return len(self.sample(scope)) == len(scope)

    def weights(self, scope: Counts, *, wide: bool = False) -> Floats:
        """How many cases each stands for: one if it always runs, and none if it did not run."""
        depth = self._depth_of(scope, wide)
        stands_for = np.maximum(self.strata.originals / np.maximum(depth, 1), 1.0)
        return np.where(scope < depth, stands_for, 0.0)

    def rounds(self, scope: Counts) -> float:
        look = self._look(scope)
        return look.rounds + look.cases / len(scope)

    def level(self, scope: Counts, level: Level) -> Level:
        return schedule.on_cases(level, len(scope), self._sampling, early=not self.is_whole(scope))

    def advance(self, scopes: Iterable[Counts]) -> bool:
        """Take each to its next look. Whether any has one."""
        steps = [(own, look) for own in scopes if len(own) and (look := self._next_look(own))]
        for scope, look in steps:
            depth = look.rounds * self._size + (scope[look.cases] if look.cases else 0)
            self._depth[scope] = np.maximum(self._depth[scope], depth)
            self.probed[scope] |= look.probe
        return bool(steps)

    def widen(self, scope: Counts) -> None:
        self._draw(self._wide, scope, int(EARLY_GROWTH * len(self.sample(scope, wide=True))))

    def cover(self, budget: Budget) -> None:
        for scope in self.strata.limited(budget):
            self._draw(self._depth, scope, FEWEST_PAIRS if len(scope) > ALL_UP_TO else ALL_UP_TO)
            self._draw(self._wide, scope, ALL_UP_TO)
        for scope in self.strata.guarded():
            self._draw(self._depth, scope, FAIR_SHARE)
        self._draw(self._depth, self._places[self.strata.always], self._size)
        if self._sampling.coverage == "candidate":
            self._draw(self._wide, self._places, self._size)
        self.covered = True

    def end_stage(self) -> None:
        self.staggered |= self.drawn() & (self._places >= self._depth)

    def retry(self, cases: Sequence[int] | Counts) -> bool:
        """One more run for cases that lack an answer. Whether any has not had it yet."""
        is_new = not self._retried[cases].all()
        self._retried[cases] = True
        return is_new

    def _depth_of(self, scope: Counts, wide: bool) -> Counts:
        return np.maximum(self._depth[scope], self._wide[scope]) if wide else self._depth[scope]

    def _draw(self, depth: Counts, scope: Counts, cases: int) -> None:
        depth[scope] = np.maximum(depth[scope], scope[cases] if cases < len(scope) else self._size)

    def _look(self, scope: Counts) -> Look:
        rounds, place = divmod(int(self._depth[scope].min()), self._size)
        more, cases = divmod(int(scope.searchsorted(place)), len(scope))
        return Look(rounds + more, cases, bool(self.probed[scope].all()))

    def _next_look(self, scope: Counts) -> Look | None:
        now = self._look(scope)
        return next(
            (each for each in schedule.looks(len(scope), self._sampling) if each > now), None
        )
