"""Slow calls that are the machine's, and not a model's."""

import numpy as np

from noworse.core.evidence import Draw
from noworse.core.verdicts import Verdict
from noworse.harness.statistics.stalls import Stalls, TimedCall
from testkit.large_worlds import play_stalling
from tests.statistics.helpers import finish, seen, start


def calls(side, slow, at=0.0):
    """A hundred calls, a millisecond apart."""
    return [
        TimedCall(at + n / 1000, 200.0 if n in slow else 10.0, Draw(side, n, 0)) for n in range(100)
    ]


def test_a_burst_of_slow_calls_on_both_models_at_once_is_a_stall():
    found = Stalls().among([*calls(0, range(40, 50)), *calls(1, {3, *range(42, 48)})])
    assert found == {Draw(0, n, 0) for n in range(40, 50)} | {Draw(1, n, 0) for n in range(42, 48)}


def test_a_burst_of_one_model_alone_or_at_another_time_is_its_own():
    assert not Stalls().among([*calls(0, ()), *calls(1, range(40, 50))])
    assert not Stalls().among([*calls(0, range(40, 50)), *calls(1, range(40, 50), at=1)])


def test_a_tail_of_scattered_slow_calls_is_no_stall():
    assert not Stalls().among([*calls(0, range(0, 100, 3)), *calls(1, range(0, 100, 3))])


def test_stalls_cost_few_calls_and_hide_no_slow_model():
    def played(slow, **options):
        rng = np.random.default_rng(1)
        return [play_stalling(np.ones((2, 300)), rng, 0.04, slow, **options) for _ in range(20)]

    assert {game.verdict for game in played(0)} == {Verdict.PASS}
    assert sum(game.calls for game in played(0)) < 1.1 * 20 * 600
    assert sum(game.calls for game in played(0, noticed=False)) > 1.5 * 20 * 600
    assert {game.verdict for game in played(0.12)} == {Verdict.FAIL}


def test_load_that_comes_while_the_candidate_runs_alone_does_not_fail_it():
    outcome = start(3000)

    def models(draw):
        alone = all(each.side for each in outcome.batches[-1])
        return seen(ms=2000.0 if alone and draw.case % 4 == 0 else 200.0)

    assert finish(outcome, models).verdict is Verdict.PASS
