"""A repair's gate, which leaves out the incumbent's calls that could only help the repair.

Where the repair's answer has no fault, the incumbent's is taken to have none either. That can only
overstate the drop, so a PASS on those terms is a PASS. Anything else proves nothing: the usual
test then goes on, and keeps every call that was made.
"""

from collections.abc import Generator, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from noworse.core.cases import Case
from noworse.core.evidence import (
    ALL_UP_TO,
    COST_AND_LATENCY,
    INCUMBENT,
    Draw,
    Estimate,
    Figures,
    Measure,
    Observation,
    Sampling,
)
from noworse.core.verdicts import Budget, Verdict
from noworse.harness.gate import judge, obstacles, unfinished
from noworse.harness.statistics.guards import Harms
from noworse.harness.statistics.sequential import SequentialTest

MOST_DROP = 0.6
"""As a share of the margin. Past it, the answers that the incumbent gets wrong are worth buying."""

_REPAIR = 1
_DROP = "accuracy_drop"


class SparingTest(SequentialTest):
    """Of one candidate. Both models run until accuracy alone is open.

    `after` is the test of the held-out cases, if these are the training ones. If it showed that the
    requirements cover all that the incumbent says, and that the repair seldom beats it, calls are
    left out from the start.
    """

    def __init__(
        self,
        cases: Sequence[Case],
        labelled: Sequence[bool],
        candidates: int,
        sampling: Sampling,
        budget: Budget,
        *rest: Any,
        after: SequentialTest | None = None,
        **named: Any,
    ) -> None:
        super().__init__(cases, labelled, candidates, sampling, budget, *rest, **named)
        self._cases, self._seen = cases, dict[Draw, Observation]()
        self._answers_only = _without_pairs(budget)
        self._spared: SequentialTest | None = None
        # A larger corpus is sampled, which spares the incumbent in its own way.
        if len(cases) <= ALL_UP_TO and sampling.claim == "corpus" and not sampling.exhaustive:
            self._spared = SequentialTest(
                cases, labelled, candidates, sampling, self._answers_only, *rest, **named
            )
        self._at_once = isinstance(after, SparingTest) and after._tells_little()
        self._passed: SequentialTest | None = None
        self._batches = self._run()

    def next_draws(self) -> Sequence[Draw]:
        return next(filter(None, self._batches), ()) if self._spared else super().next_draws()

    def record(self, draw: Draw, observation: Observation) -> None:
        if self._spared:
            self._seen[draw] = observation
        else:
            super().record(draw, observation)

    def estimate(self, side: int) -> Estimate:
        """No figure rests on an answer that was not given, but for the bound on the drop."""
        if self._passed is None:
            return super().estimate(side)
        spared = self._passed.estimate(side)
        if self._at_once:
            return replace(spared, incumbent=self.figures(INCUMBENT), tags={})
        own = super().estimate(side)
        drop, bound = (next(filter(_is_drop, each.measures)) for each in (own, spared))
        drop = replace(drop, high=max(bound.high or 0.0, drop.value or 0.0))
        return replace(
            own,
            incumbent=self.figures(INCUMBENT),
            candidate=self.figures(side),
            measures=tuple(drop if _is_drop(each) else each for each in own.measures),
            claims={**own.claims, "corpus": drop},
        )

    def harms(self, side: int) -> tuple[Harms, Harms]:
        return self._passed.harms(side) if self._passed else super().harms(side)

    def figures(self, side: int, beside: int | None = None) -> Figures:
        if self._spared is None:
            return super().figures(side, beside)
        own = [seen for draw, seen in self._seen.items() if draw.side == side]
        gaps = sum(seen.gap and not seen.unscored for seen in own)
        return replace(super().figures(side, beside), calls=len(own), errors=gaps)

    def _run(self) -> Iterator[list[Draw]]:
        tried = self._at_once
        if tried and (yield from self._spare()):
            return
        while draws := super().next_draws():
            if not tried and self._only_accuracy_is_open():
                tried = True
                if (yield from self._spare()):
                    return
            yield self._new(draws)
            for draw in filter(self._seen.__contains__, draws):
                super().record(draw, self._seen[draw])

    def _spare(self) -> Generator[list[Draw], None, bool]:
        """Whether the repair passes although every call that is left out counts against it."""
        test, drop, runs = self._spared, 0, 0
        assert test
        while draws := test.next_draws():
            if drop > MOST_DROP * self._budget.limits.get(_DROP, 0) * max(runs, len(self._cases)):
                return False
            yield self._new([draw for draw in draws if draw.side != INCUMBENT])
            yield self._new([draw for draw in draws if not self._stand_in(draw)])
            if not self.running:
                return False
            for draw in draws:
                seen = self._seen.get(draw) or self._seen[draw._replace(side=_REPAIR)]
                test.record(draw, seen)
                runs += draw.side == _REPAIR
                drop += (seen.passed is False) * (1 if draw.side == _REPAIR else -1)
        if judge(test.estimate(_REPAIR), self._answers_only).verdict is Verdict.PASS:
            self._passed = test
            self.withdraw(_REPAIR)
        return self._passed is not None

    def _new(self, draws: Sequence[Draw]) -> list[Draw]:
        return [draw for draw in draws if draw not in self._seen and self.running]

    def _stand_in(self, draw: Draw) -> bool:
        """Whether the repair's answer may be taken for the incumbent's."""
        own = self._seen.get(draw._replace(side=_REPAIR))
        if not own or not own.passed or own.malformed or self._cases[draw.case].critical:
            return False
        if first := self._seen.get(Draw(INCUMBENT, draw.case, 0)):
            alike = (first.profile, first.uncovered) == (own.profile, own.uncovered)
            return bool(first.passed) and alike
        return self._at_once and _is_covered(own)

    def _only_accuracy_is_open(self) -> bool:
        if len(self._seen) < 2 * len(self._cases):
            return False
        estimate = super().estimate(_REPAIR)
        checks = judge(estimate, self._budget).checks
        still_open = [(c.name, c.tag, c.part) for c in checks if c.verdict is not Verdict.PASS]
        barred = any(obstacles(estimate, self._budget)) or any(unfinished(estimate))
        return still_open == [(_DROP, None, None)] and not barred

    def _tells_little(self) -> bool:
        """Whether the incumbent's answers beside the repair's right ones told next to nothing."""
        pairs = [
            (old, new)
            for draw, old in self._seen.items()
            if draw.side == INCUMBENT and (new := self._seen.get(draw._replace(side=_REPAIR)))
        ]
        wins = sum(bool(new.passed) and old.passed is False for old, new in pairs)
        few = wins < self._budget.limits.get(_DROP, 0) * len(pairs)
        return few and all(map(_is_covered, self._seen.values()))


def _is_covered(answer: Observation) -> bool:
    """Whether it holds nothing that only the other model's answer could judge."""
    rest = answer.uncovered
    has_prose = any(text.prose for text in answer.profile.texts)
    return not (has_prose or (rest and (rest.parts or rest.free_text)))


def _is_drop(measure: Measure) -> bool:
    return (measure.name, measure.tag, measure.part) == (_DROP, None, None)


def _without_pairs(budget: Budget) -> Budget:
    """Cost and latency rest on real pairs of calls alone."""

    def kept(limits: dict[str, float]) -> dict[str, float]:
        return {name: limit for name, limit in limits.items() if name not in COST_AND_LATENCY}

    return Budget(kept(budget.limits), {tag: kept(own) for tag, own in budget.tags.items()})
