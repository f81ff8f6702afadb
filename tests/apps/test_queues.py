"""The check that a queue in the app hides no slower model."""

from array import array

from noworse.harness.migrate.queues import unqueued_ratios
from noworse.harness.migrate.steps import CaseTimes

SAMPLE, HARD = range(150), range(150, 170)


def timed(cases, ms):
    times = array("f", map(ms, cases))
    return {None: CaseTimes(array("I", cases), times, times, queued=True)}


def slow_if_hard(case):
    return 1000 if case in HARD else 100


def test_slow_cases_that_the_candidates_failures_forced_on_the_incumbent_hide_nothing():
    old, new = timed([*SAMPLE, *HARD], slow_if_hard), timed(range(500), lambda _: 300)
    weights = [10.0] * 150 + [0.0] * 1350
    assert dict(unqueued_ratios(old, new, weights)) == {None: 3}


def test_slow_cases_that_always_run_weigh_no_more_than_the_others():
    old, new = (timed([*SAMPLE, *HARD], ms) for ms in (slow_if_hard, lambda _: 300))
    assert dict(unqueued_ratios(old, new, [10.0] * 150 + [1.0] * 20)) == {None: 3}


def test_repeats_of_a_slow_case_and_cases_that_ran_for_a_rival_do_not_count_either():
    old = timed([*SAMPLE, *HARD, *[150] * 20], slow_if_hard)
    assert dict(unqueued_ratios(old, timed([*SAMPLE, 150], lambda _: 300), None)) == {None: 3}


def test_an_equal_model_is_not_held_up_by_slow_cases_that_only_it_ran():
    old, new = timed(SAMPLE, slow_if_hard), timed([*SAMPLE, *HARD], slow_if_hard)
    assert dict(unqueued_ratios(old, new, None)) == {None: 1}
