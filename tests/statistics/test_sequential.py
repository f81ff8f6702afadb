"""Which calls a sequential test asks for, and when it stops."""

import random
from collections import Counter

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from noworse.core.evidence import Estimate
from noworse.core.verdicts import Verdict
from noworse.harness.gate import judge
from tests.statistics.helpers import (
    DEFAULTS,
    GAP,
    candidate_is,
    cases_with,
    finish,
    run,
    seen,
    start,
    steady,
)

PASS, INCONCLUSIVE, FAIL, _ = Verdict


def lot(draw, salt=0):
    return random.Random(f"{draw}{salt}").random()


def noisy(draw):
    return seen(lot(draw) < 0.85, cost=1 + lot(draw, 1), ms=200 + 100 * lot(draw, 2))


@pytest.mark.parametrize(("cases", "rounds"), [(20, 5), (30, 4), (40, 3), (75, 1.5), (100, 1)])
def test_equal_steady_models_pass_in_few_rounds_despite_jitter(cases, rounds):
    outcome = run(cases, lambda draw: seen(draw.case % 10 > 0, ms=1 + 40 * lot(draw)))
    assert outcome.verdict is PASS
    assert outcome.calls() <= cases * rounds


def test_one_stalled_call_delays_a_pass_but_does_not_prevent_it():
    assert run(40, lambda draw: seen(ms=9000 if draw == (1, 7, 0) else 200)).verdict is PASS


def test_three_times_the_price_fails_after_the_first_batch():
    outcome = run(300, candidate_is(lambda draw: seen(cost=0.003)))
    assert (outcome.verdict, len(outcome.batches)) == (FAIL, 1)


def test_three_times_the_latency_fails_once_the_incumbents_p95_has_a_bound():
    outcome = run(300, candidate_is(lambda draw: seen(ms=600)))
    assert outcome.verdict is FAIL
    assert 72 <= outcome.calls() < 100


def test_twenty_points_worse_fails_long_before_every_case_has_run():
    outcome = run(800, candidate_is(lambda draw: seen(draw.case % 5 > 0)))
    assert outcome.verdict is FAIL
    assert outcome.calls() < 120


def test_three_cases_never_pass_however_often_they_may_repeat():
    outcome = run(3, lambda draw: seen(), max_repeats=1000, limits={"accuracy_drop": 0.5})
    assert (outcome.verdict, outcome.calls()) == (INCONCLUSIVE, 3)


def test_a_far_better_candidate_still_answers_every_case():
    outcome = run(500, candidate_is(lambda draw: seen(), lambda draw: seen(draw.case % 2 > 0)))
    assert outcome.verdict is PASS
    assert sorted(draw.case for draw in outcome.draws if draw.side) == list(range(500))


def test_a_candidate_right_on_the_margin_is_given_up_before_max_repeats():
    outcome = run(100, candidate_is(lambda draw: seen(draw.case >= 5)))
    assert outcome.verdict is INCONCLUSIVE
    assert outcome.calls() <= 400
    assert "too near the limit" in outcome.reasons


def test_after_one_round_only_the_cases_that_differed_are_repeated_first():
    def churn(draw):
        return seen(draw.case // 30 != draw.side)

    outcome = run(200, churn)
    assert outcome.verdict is PASS
    assert {draw.case for draw in outcome.draws if draw.repeat} == set(range(60))


def test_sides_take_turns_on_the_same_cases_in_an_order_that_the_seed_sets():
    first = start(100).sequential.next_draws()
    assert [draw.side for draw in first] == [0, 1] * 16
    assert [draw.case for draw in first[::2]] == [draw.case for draw in first[1::2]]
    assert (
        first == start(100).sequential.next_draws() != start(100, seed="t").sequential.next_draws()
    )


def test_adding_a_case_leaves_the_order_of_the_others_alone():
    def order(cases):
        return [draw.case for draw in run(cases, steady).draws if draw.side and draw.case < 100]

    assert order(100) == order(101)


def test_the_order_of_recording_changes_nothing():
    forwards, backwards = (finish(start(60), noisy, order) for order in (list, reversed))
    assert forwards.batches == backwards.batches
    assert forwards.estimate == backwards.estimate


def test_exhaustive_runs_exactly_the_repeats_even_for_a_hopeless_candidate():
    outcome = run(30, candidate_is(lambda draw: seen(False)), exhaustive=True, repeats=4)
    assert sorted(outcome.draws) == [(s, c, r) for s in (0, 1) for c in range(30) for r in range(4)]
    assert outcome.verdict is FAIL


class TestSeveralCandidates:
    def test_they_share_the_incumbents_calls_and_each_stops_on_its_own(self):
        outcome = run(200, lambda draw: seen(draw.side != 2), candidates=3)
        assert [outcome.calls(side) for side in range(4)] == [200, 200, 16, 200]

    def test_a_stopped_candidate_keeps_the_estimate_that_stopped_it(self):
        outcome = run(200, lambda draw: seen(draw.side != 1), candidates=2)
        assert outcome.estimate.incumbent.calls == 16
        assert outcome.sequential.figures(0).calls == 200

    def test_more_candidates_mean_wider_bounds_for_each(self):
        alone, crowd = (run(200, steady, candidates=n).measure("accuracy_drop") for n in (1, 5))
        assert crowd.low < alone.low < alone.high < crowd.high

    def test_a_withdrawn_one_is_drawn_no_more_even_in_mid_batch(self):
        outcome = start(200, candidates=2)
        for draw in outcome.sequential.next_draws():
            if draw.side != 1:
                outcome.sequential.record(draw, seen())
        outcome.sequential.withdraw(1)
        finish(outcome, steady)
        assert (outcome.calls(1), outcome.verdict) == (0, INCONCLUSIVE)
        assert judge(outcome.sequential.estimate(2), outcome.budget).verdict is PASS


class TestCriticalCases:
    cases = cases_with(200, critical=lambda index: index == 7)

    def test_they_alone_run_all_their_repeats(self):
        outcome = run(self.cases, steady)
        assert outcome.verdict is PASS
        assert Counter(draw.case for draw in outcome.draws if draw.repeat) == {7: 4}

    def test_a_failure_in_the_last_repeat_fails(self):
        outcome = run(self.cases, lambda draw: seen(draw != (1, 7, 2)))
        assert (outcome.verdict, outcome.estimate.critical_failed) == (FAIL, ("c7",))

    def test_the_incumbents_failure_in_any_repeat_makes_that_inconclusive(self):
        outcome = run(self.cases, lambda draw: seen(draw not in [(1, 7, 0), (0, 7, 2)]))
        assert (outcome.verdict, outcome.estimate.critical_shared) == (INCONCLUSIVE, ("c7",))

    def test_the_incumbents_failure_alone_is_no_obstacle(self):
        assert run(self.cases, lambda draw: seen(draw[:2] != (0, 7))).verdict is PASS


class TestGaps:
    def test_a_gap_is_drawn_again_under_a_new_repeat_and_counts_for_neither_side(self):
        outcome = run(100, lambda draw: GAP if draw == (1, 7, 0) else seen())
        figures = outcome.estimate.candidate
        assert (outcome.verdict, figures.accuracy) == (PASS, 1)
        assert (figures.calls, figures.errors, len(set(outcome.draws))) == (101, 1, 201)

    def test_a_case_that_is_never_answered_bars_a_pass_and_ends_the_run(self):
        outcome = run(100, lambda draw: GAP if draw[:2] == (1, 7) else seen())
        assert (outcome.verdict, outcome.estimate.unrun) == (INCONCLUSIVE, 1)
        assert outcome.calls() <= 204

    def test_many_gaps_bar_a_pass_although_each_redraw_worked(self):
        outcome = run(100, lambda draw: GAP if draw.repeat == 0 == draw.case % 4 else seen())
        assert outcome.verdict is INCONCLUSIVE
        assert "gave no answer to 25 of 125 calls" in outcome.reasons

    def test_a_provider_that_answers_nothing_costs_one_batch(self):
        outcome = run(1000, candidate_is(lambda draw: GAP))
        assert (outcome.verdict, outcome.calls(0)) == (INCONCLUSIVE, 62)

    def test_calls_that_time_out_stay_in_the_tail(self):
        def stalls(draw):
            stalled = draw.case % 12 == 0 and draw.repeat < 10
            return msgspec.structs.replace(GAP, ms=120_000) if stalled else seen()

        outcome = run(600, candidate_is(stalls))
        assert (outcome.verdict, outcome.estimate.candidate.p95_ms) == (FAIL, 120_000)


observations = st.lists(
    st.one_of(
        st.just(GAP),
        st.builds(
            seen,
            passed=st.booleans(),
            cost=st.sampled_from([None, 0.0, 1e-9, 0.002, 50.0]),
            ms=st.sampled_from([None, 0.0, 3.0, 900.0]),
            answer=st.sampled_from("ab"),
            malformed=st.integers(0, 2),
        ),
    ),
    min_size=1,
    max_size=3,
)


@pytest.mark.filterwarnings("error")
@settings(max_examples=150)
@given(
    st.integers(0, 40),
    st.tuples(observations, observations),
    st.integers(1, 3),
    st.sampled_from(["corpus", "traffic"]),
    st.sampled_from([0.51, 0.95, 0.9999]),
    st.integers(1, 4),
)
def test_any_run_ends_with_ordered_bounds_that_survive_storage(
    count, pools, every, claim, confidence, most
):
    def models(draw):
        return random.Random(str(draw)).choice(pools[draw.side])

    outcome = start(
        cases_with(count, critical=lambda i: i == 30, tags=lambda i: ("a",) * (i % 3)),
        limits={**DEFAULTS, "p95_ms": 500, "malformed_rise": 0.02},
        tags={"a": DEFAULTS},
        labelled=lambda index: (index + 1) % every > 0 or every == 3,
        claim=claim,
        confidence=confidence,
        repeats=1,
        max_repeats=most,
    )
    assert outcome.verdict is INCONCLUSIVE
    finish(outcome, models)
    assert len(set(outcome.draws)) == len(outcome.draws) <= 2 * count * most * 3
    for measure in outcome.estimate.measures:
        known = [x for x in (measure.low, measure.value, measure.high) if x is not None]
        assert known == sorted(known)
    stored = msgspec.json.decode(msgspec.json.encode(outcome.estimate), type=Estimate)
    assert judge(stored, outcome.budget) == outcome.decision
