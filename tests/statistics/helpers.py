from dataclasses import dataclass

from msgspec.structs import replace

from noworse.core.evidence import Observation, Sampling
from noworse.core.verdicts import Budget
from noworse.harness.gate import judge
from noworse.harness.statistics.sequential import SequentialTest
from testkit.worlds import plain_cases

DEFAULTS = {"accuracy_drop": 0.05, "cost_ratio": 1.2, "p95_ratio": 1.5}
GAP = Observation(passed=None, gap=True)


def seen(passed=True, cost=0.001, ms=200.0, **more):
    return Observation(passed=passed, cost=cost, ms=ms, **more)


def steady(draw):
    """Both sides miss the same tenth of the cases."""
    return seen(draw.case % 10 > 0)


def candidate_is(model, incumbent=lambda draw: seen()):
    return lambda draw: model(draw) if draw.side else incumbent(draw)


def cases_with(count, **fields):
    """Each field is a function of the case's index."""
    return [
        replace(case, **{name: make(index) for name, make in fields.items()})
        for index, case in enumerate(plain_cases(count))
    ]


@dataclass
class Outcome:
    sequential: SequentialTest
    budget: Budget
    batches: list

    @property
    def draws(self):
        return [draw for batch in self.batches for draw in batch]

    @property
    def estimate(self):
        return self.sequential.estimate(1)

    @property
    def decision(self):
        return judge(self.estimate, self.budget)

    @property
    def verdict(self):
        return self.decision.verdict

    @property
    def reasons(self):
        return " ".join(self.decision.reasons)

    def calls(self, side=1):
        return sum(draw.side == side for draw in self.draws)

    def measure(self, name, tag=None):
        return next(m for m in self.estimate.measures if (m.name, m.tag) == (name, tag))


def start(cases, *, limits=DEFAULTS, tags=(), labelled=None, candidates=1, seed="s", **sampling):
    cases = plain_cases(cases) if isinstance(cases, int) else cases
    flags = [labelled is None or labelled(index) for index in range(len(cases))]
    budget = Budget(limits, dict(tags))
    return Outcome(
        SequentialTest(cases, flags, candidates, Sampling(**sampling), budget, seed), budget, []
    )


def finish(outcome, models, order=list):
    while draws := outcome.sequential.next_draws():
        outcome.batches.append(draws)
        for draw in order(draws):
            outcome.sequential.record(draw, models(draw))
    return outcome


def run(cases, models, **options):
    return finish(start(cases, **options), models)
