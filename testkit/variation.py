"""Simulated models that meet every label, and vary in a field that no label names."""

from random import Random
from typing import Any

from noworse.core.evidence import INCUMBENT, Observation, Sampling
from noworse.core.uncovered import Part, Subject, Uncovered
from noworse.core.verdicts import Verdict
from noworse.harness.gate import judge
from noworse.harness.statistics.sequential import SequentialTest
from testkit.worlds import ACCURACY, drive, plain_cases

HABITS = {
    "never varies": lambda random: Part(1),
    "slips in 2% of calls": lambda random: Part(random.random() < 0.02),
    "slips in 10% of calls": lambda random: Part(random.random() < 0.1),
    "tosses a coin": lambda random: Part(random.randrange(2)),
    "has three titles": lambda random: Part(1, random.randrange(3)),
    "never repeats a title": lambda random: Part(1, random.getrandbits(60)),
    "gives 0.8 to 1.0": lambda random: Part(1, None, (random.uniform(0.8, 1),), (1e-9,)),
}


def play(
    habit: str, cases: int, seed: int, broken: float = 0, calls: float = 0, **sampling: Any
) -> tuple[bool, int]:
    """Whether the candidate passes, and the calls made.

    It has the incumbent's habit, but is wrong on a share of the cases, or of the calls.
    """
    random, made = Random(seed), []

    def observe(draw):
        made.append(draw)
        wrong = draw.side != INCUMBENT and (draw.case < broken * cases or random.random() < calls)
        part = Part(-7) if wrong else HABITS[habit](random)
        return Observation(passed=True, uncovered=Uncovered({Subject("other"): part}))

    labelled = [True] * cases
    test = SequentialTest(
        plain_cases(cases), labelled, 1, Sampling(**sampling), ACCURACY, str(seed)
    )
    drive(test, lambda draws: list(map(observe, draws)))
    return judge(test.estimate(1), ACCURACY).verdict is Verdict.PASS, len(made)
