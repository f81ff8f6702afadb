"""Slow calls that are the machine's, and not a model's."""

import numpy as np

from noworse.core.evidence import Draw
from noworse.core.verdicts import Verdict
from noworse.harness.statistics.stalls import Stalls, TimedCall
from testkit.large_worlds import play_stalling
from tests.statistics.helpers import finish, seen, start


def calls(side, pause=None, *, waiting=True):
    """Calls of 10 ms, begun a millisecond apart. From the call `pause` on, all is 200 ms late.

    Unless they were `waiting` to be sent, the calls under way are held up.
    """

    def call(n):
        late = pause is not None and n >= pause
        held = late and n < pause + 8 and not waiting
        return TimedCall(n / 1000 + 0.2 * (late and not held), 10.0 + 200 * held, Draw(side, n, 0))

    return [call(n) for n in range(400)]


def test_a_time_in_which_both_models_are_held_up_is_a_stall():
    found = Stalls().among([*calls(0, 100, waiting=False), *calls(1, 100, waiting=False)])
    assert found >= {Draw(1, n, 0) for n in range(100, 108)}
    assert all(70 < draw.case < 120 for draw in found)


def test_a_burst_beside_an_idle_incumbent_is_excused_only_as_often_as_the_reverse_was():
    def burst(slow):
        return [call for side in (0, 1) for call in calls(side, 100, waiting=side != slow)]

    stalls = Stalls()
    found = [bool(stalls.among(burst(slow))) for slow in (1, 1, 0, 1, 1)]
    assert found == [False, False, True, True, False]


def test_a_burst_of_slow_calls_is_the_models_own_if_the_other_answers_or_has_finished():
    burst = calls(1, 100, waiting=False)
    for incumbent in (calls(0), calls(0)[:100], [], calls(0, 300, waiting=False)):
        assert not Stalls().among([*incumbent, *burst])


def test_a_tail_of_scattered_slow_calls_is_no_stall():
    both = [call._replace(ms=200.0) if call.draw.case % 5 == 0 else call for call in calls(0)]
    both += [call._replace(draw=call.draw._replace(side=1)) for call in both]
    assert not Stalls().among(both)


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


def test_a_stall_that_holds_up_a_whole_round_leaves_the_verdict_to_later_ones():
    def verdict(candidate_ms):
        def models(draw):
            if draw.repeat == 0:
                return seen(ms=2000.0, stalled=True)
            return seen(ms=candidate_ms if draw.side else 200.0)

        return finish(start(80), models).verdict

    assert (verdict(200.0), verdict(900.0)) == (Verdict.PASS, Verdict.FAIL)
