"""The order in which cases run, and the parts of a large corpus that a sample must not miss."""

from collections import defaultdict
from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from noworse.core.cases import Case, placeless
from noworse.core.evidence import Sampling
from noworse.core.verdicts import Budget
from noworse.harness.statistics.estimate import CaseColumns
from noworse.harness.statistics.guards import FEWEST_CASES
from noworse.harness.statistics.inputs import input_of
from noworse.harness.statistics.observations import Counts, Flags

Requirements = Sequence[tuple[str, ...]]
"""For each case, the requirements that the guards watch. Empty if they are not known."""


def shuffled(cases: Sequence[Case], seed: str) -> Counts:
    """A case's rank hangs on its own input, so an edit to the corpus keeps stored calls useful."""
    ranks = [_rank(seed, case.digest) for case in cases]
    return np.array(sorted(range(len(cases)), key=ranks.__getitem__), np.intp)


def _shuffled_by_input(cases: Sequence[Case], seed: str) -> tuple[Counts, int]:
    """An order whose start is a random sample of inputs, and how many cases precede the copies.

    Drawing cases would favour the inputs that many cases share. So the cases of one input stay
    together, unless they are plain copies, which go last.
    """
    sharing: defaultdict[str, list[int]] = defaultdict(list)
    for index, case in enumerate(cases):
        sharing[input_of(case.digest)].append(index)
    keys = [(0, b"")] * len(cases)
    for name, own in sharing.items():
        rank = _rank(seed, name)
        copies = len(own) > 1 and all(_demands(cases[i]) == _demands(cases[own[0]]) for i in own)
        for number, index in enumerate(own):
            keys[index] = number * copies, rank
    order = np.array(sorted(range(len(cases)), key=keys.__getitem__), np.intp)
    return order, sum(not number for number, _ in keys)


def _rank(seed: str, digest: str) -> bytes:
    return blake2b(f"{seed}:{digest}".encode(), digest_size=8).digest()


def _demands(case: Case) -> tuple[object, ...]:
    rules = case.expect, case.also_accept, placeless(case.assertions), case.calls, case.forbid
    return *rules, case.tags, case.critical, case.harvested, case.incident


class Strata:
    """Sets of cases, each as their places in the order in which they run."""

    def __init__(
        self,
        cases: Sequence[Case],
        columns: CaseColumns,
        requirements: Requirements,
        originals: int,
    ) -> None:
        self.columns, self.originals = columns, originals
        self.everything: Counts = np.arange(len(cases))
        self.always: Flags = columns.critical | np.array([case.incident for case in cases])
        places = defaultdict(list)
        for place, names in enumerate(requirements):
            for name in names:
                places[name].append(place)
        self.requirements: dict[str, Counts] = {
            name: np.array(own) for name, own in places.items() if len(own) >= FEWEST_CASES
        }

    def limited(self, budget: Budget) -> list[Counts]:
        """Those on which a limit must be shown to hold."""
        tags = [places for tag, places in self.columns.tags.items() if tag in budget.tags]
        return self._with_labelled([self.everything, *tags])

    def guarded(self) -> list[Counts]:
        return self._with_labelled([*self.columns.tags.values(), *self.requirements.values()])

    def _with_labelled(self, scopes: list[Counts]) -> list[Counts]:
        labels = self.columns.labels
        parts = (own[kind[own]] for own in scopes for kind in (labels.given, labels.picked))
        return [*scopes, *filter(len, parts)]


def stratified(
    cases: Sequence[Case],
    labelled: Sequence[bool],
    sampling: Sampling,
    requirements: Requirements,
    seed: str,
) -> tuple[Counts, Strata]:
    """The order of a large corpus, and its strata."""
    order, originals = _shuffled_by_input(cases, seed)
    indexes = order.tolist()
    cases = [cases[i] for i in indexes]
    columns = CaseColumns(cases, [labelled[i] for i in indexes], sampling)
    names = [requirements[i] for i in indexes] if requirements else ()
    return order, Strata(cases, columns, names, originals)
