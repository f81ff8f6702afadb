"""A repair's two gates on simulated models, with the product's tests and its rules of reuse."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Literal

from msgspec.structs import replace

from noworse.core.cases import Case
from noworse.core.evidence import INCUMBENT, Estimate, Observation, Sampling
from noworse.core.verdicts import Budget, Verdict
from noworse.harness.gate import judge, with_training
from noworse.harness.migrate import reuse
from noworse.harness.migrate.second_gate import CaseSet, at_attempt, training_part
from noworse.harness.statistics.sequential import SequentialTest
from noworse.harness.statistics.sparing import SparingTest
from noworse.optimizer.split import Split
from testkit.worlds import drive

Model = Callable[[Case, int], Observation]
"""The same case and number give the same answer, as the store does."""

Reuse = Literal["none", "ours", "all"]
"""`all` counts every first answer of the incumbent again, with its time, whatever failed."""

FRESH = 10**7
"""Times the attempt, this is added to the number of a new call."""


class Gates:
    def __init__(self, cases: Sequence[Case], parts: Split, budget: Budget, old: Model, new: Model):
        self._parts, self._budget, self._old = parts, budget, old
        self.calls = 0
        self.ran: tuple[set[str], set[str]] = set(), set()
        """By side, the ids of the cases that the first gate ran."""

        def noted(side: int, model: Model, case: Case, repeat: int) -> Observation:
            self.ran[side].add(case.id)
            return model(case, repeat)

        models = partial(noted, 0, old), partial(noted, 1, new)
        self.first = _play(SequentialTest, CaseSet(cases, Sampling(), budget), models).estimate(1)
        self.decision = judge(self.first, budget)

    def held_out(self, repair: Model, how: Reuse = "ours", attempt: int = 1) -> SequentialTest:
        part = self._held_out(attempt)
        kept = {
            "none": [],
            "ours": reuse.of_incumbent(self.decision, self.ran[INCUMBENT], *part),
            "all": [case for case in part.cases if case.id in self.ran[INCUMBENT]],
        }[how]
        old = self._paying(self._old, kept, attempt, timed=how == "all")
        test = SequentialTest if how == "none" else SparingTest
        return _play(test, part, (old, self._paying(repair, [], attempt)))

    def again(
        self,
        repair: Model,
        training: Sequence[Case],
        searched: Sequence[Collection[str]],
        how: Reuse = "ours",
    ) -> Estimate:
        """`searched` has, by side, the ids of the cases whose answers in the search may stand."""
        unseen = self.held_out(repair, how)
        if judge(unseen.estimate(1), self._budget).verdict is not Verdict.PASS:
            return unseen.estimate(1)
        models = [
            self._paying(model, reuse.of_training(ran, training) * (how != "none"), 1)
            for model, ran in zip((self._old, repair), searched, strict=True)
        ]
        test = SequentialTest if how == "none" else partial(SparingTest, after=unseen)
        seen = _play(test, training_part(training, self._held_out(1)), models)
        return with_training(unseen.estimate(1), seen.estimate(1))

    def _held_out(self, attempt: int) -> CaseSet:
        return CaseSet(self._parts.held_out, at_attempt(Sampling(), attempt, 1), self._budget)

    def _paying(self, model: Model, kept: list[Case], attempt: int, timed: bool = False) -> Model:
        ids = {case.id for case in kept}

        def answer(case: Case, repeat: int) -> Observation:
            if repeat == 0 and case.id in ids:
                return model(case, 0) if timed else replace(model(case, 0), ms=None)
            self.calls += 1
            return model(case, attempt * FRESH + repeat)

        return answer


def _play(
    kind: Callable[..., SequentialTest], part: CaseSet, models: Sequence[Model]
) -> SequentialTest:
    test = kind(part.cases, [True] * len(part.cases), 1, part.sampling, part.budget, "")
    drive(test, lambda draws: [models[d.side](part.cases[d.case], d.repeat) for d in draws])
    return test
