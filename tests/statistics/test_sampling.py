"""A corpus of over 500 cases, of which the gate draws only as many as it needs."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import json
from msgspec.structs import replace

from noworse.core.cases import History
from noworse.core.evidence import Estimate, Observation, Sampling
from noworse.core.uncovered import Part, Subject, Uncovered
from noworse.core.verdicts import Budget, Verdict
from noworse.harness.statistics.power import planned_calls
from testkit import large_worlds
from testkit.large_worlds import play_world
from tests.statistics.helpers import DEFAULTS, GAP, candidate_is, cases_with, run, seen, steady

PASS, INCONCLUSIVE, FAIL, _ = Verdict
CASES = 3000
INCIDENT = History(incident_ref="INC-1")


def ran(outcome, side):
    return {draw.case for draw in outcome.draws if draw.side == side}


def tagged(count, tag="rare"):
    return cases_with(CASES, tags=lambda n: (tag,) * (n < count))


def failing(cases):
    return candidate_is(lambda draw: seen(draw.case not in cases))


def titled(title):
    return seen(uncovered=Uncovered({Subject("title"): Part(hash(title))}, comparable=True))


@pytest.mark.parametrize("cases", [500, 501, 20_000])
def test_the_candidate_answers_500_cases_before_a_pass(cases):
    outcome = run(cases, steady)
    assert outcome.verdict is PASS
    assert len(ran(outcome, 1)) == outcome.estimate.cases_run == 500


def test_the_incumbent_answers_every_case_that_the_candidate_fails_and_a_sample_of_the_rest():
    outcome = run(CASES, steady)
    assert {case for case in ran(outcome, 1) if case % 10 == 0} <= ran(outcome, 0)
    assert 150 <= len(ran(outcome, 0)) < 250
    estimate = outcome.estimate
    assert estimate.incumbent.accuracy == pytest.approx(estimate.candidate.accuracy)
    assert estimate.candidate.accuracy == pytest.approx(0.9, abs=0.03)
    assert outcome.measure("accuracy_drop").value == 0


@pytest.mark.parametrize("setting", [{"coverage": "all"}, {"exhaustive": True, "repeats": 1}])
def test_all_cases_run_on_both_models_when_asked_for(setting):
    outcome = run(700, steady, **setting)
    assert len(ran(outcome, 0)) == len(ran(outcome, 1)) == 700
    assert "cases had run" not in outcome.reasons


def test_where_a_call_can_be_unauthorized_one_in_any_case_fails():
    limits = DEFAULTS | {"unauthorized": 0}
    model = candidate_is(lambda draw: seen(unauthorized=draw.case == 7))
    assert run(CASES, model, limits=limits, coverage="candidate").verdict is FAIL
    sound = run(CASES, steady, limits=limits, coverage="candidate")
    assert (sound.verdict, len(ran(sound, 1))) == (PASS, CASES)
    assert len(ran(sound, 0)) < CASES / 5


@pytest.mark.parametrize("seed", "abcd")
def test_one_critical_case_or_one_small_tag_fails_wherever_the_order_puts_it(seed):
    critical = cases_with(CASES, critical=lambda n: n == 5)
    assert run(critical, failing({5}), seed=seed).estimate.critical_failed == ("c5",)
    assert "tagged `rare`" in run(tagged(30), failing(range(15)), seed=seed).reasons


def test_a_large_tag_that_looks_harmed_gets_more_cases_until_that_is_shown():
    model = candidate_is(
        lambda draw: seen(draw.case >= 600 or draw.case % 5 > 0),
        incumbent=lambda draw: seen(draw.case < CASES - 120),
    )
    outcome = run(tagged(600), model)
    assert (outcome.verdict, outcome.decision.checks[-1].tag) == (FAIL, "rare")
    assert outcome.estimate.cases_run < CASES / 2


def test_cases_that_always_run_weigh_no_more_than_the_others():
    cases = cases_with(
        CASES, history=lambda n: INCIDENT if n < 60 else None, tags=lambda n: ("all",)
    )
    outcome = run(cases, failing(range(60)))
    assert (outcome.verdict, len(outcome.estimate.broke)) == (PASS, 60)
    assert outcome.measure("accuracy_drop").value == pytest.approx(0.02, abs=0.002)
    assert outcome.estimate.tags["all"].candidate.accuracy == pytest.approx(0.98, abs=0.002)


def test_fixes_among_the_cases_that_always_run_hide_no_drop():
    cases = cases_with(CASES, history=lambda n: INCIDENT if n < 150 else None)
    model = candidate_is(lambda d: seen(d.case < 2520), incumbent=lambda d: seen(d.case >= 150))
    assert run(cases, model).verdict is FAIL


def test_an_input_that_many_cases_share_is_drawn_no_more_often():
    cases = cases_with(CASES, digest=lambda n: f"x:{n}" if n < 2000 else str(n))
    outcome = run(cases, failing(range(2000)))
    assert outcome.verdict is PASS
    assert outcome.measure("accuracy_drop").value < 0.01


def test_a_few_labelled_cases_all_run_and_are_repeated_without_the_rest():
    def model(draw):
        return seen() if draw.case < 40 else seen(None, answer="same")

    outcome = run(CASES, model, labelled=lambda n: n < 40)
    runs = Counter(draw.case for draw in outcome.draws if draw.side)
    assert outcome.verdict is PASS
    assert min(runs[case] for case in range(40)) >= 3
    assert len(runs) < CASES / 3


def test_a_small_tag_is_repeated_for_its_own_limit_without_the_rest():
    outcome = run(tagged(40), steady, tags={"rare": {"accuracy_drop": 0.05}})
    assert outcome.verdict is PASS
    assert outcome.calls() < 800


def test_disagreements_that_are_shown_to_be_too_many_end_it_early():
    outcome = run(CASES, lambda draw: titled(draw.side and draw.case % 4 == 0))
    assert outcome.verdict is INCONCLUSIVE
    assert "of a sample of" in outcome.reasons
    assert outcome.estimate.cases_run < 1000


@pytest.mark.parametrize(("share", "verdict"), [(100, PASS), (19, INCONCLUSIVE)])
def test_disagreements_near_the_margin_are_judged_as_on_the_whole_corpus(share, verdict):
    assert run(CASES, lambda draw: titled(draw.side and draw.case % share == 0)).verdict is verdict


def test_the_incumbents_own_variation_is_no_disagreement_in_a_sample_either():
    outcome = run(CASES, lambda draw: titled(hash(draw) % 2))
    assert outcome.verdict is PASS
    assert outcome.estimate.cases_run < CASES / 2


def test_a_small_tag_on_which_the_models_disagree_bars_a_pass():
    outcome = run(tagged(30), lambda draw: titled(draw.side and draw.case < 30))
    assert outcome.verdict is INCONCLUSIVE
    assert "tagged `rare`" in outcome.reasons


def test_a_high_cost_that_was_seen_outside_the_sample_is_not_overlooked():
    outcome = run(tagged(5), candidate_is(lambda draw: seen(cost=0.5 if draw.case < 5 else 0.001)))
    assert outcome.verdict is not PASS


def test_rare_high_costs_that_only_the_candidates_own_calls_met_leave_doubt_about_their_rate():
    paired = ran(run(CASES, lambda draw: seen()), 0)
    model = candidate_is(
        lambda draw: seen(cost=0.021 if draw.case % 90 == 0 and draw.case not in paired else 0.001)
    )
    assert run(CASES, model).verdict is not PASS


def test_malformed_calls_bring_in_the_incumbent_too():
    limits = DEFAULTS | {"malformed_rise": 0.05}
    outcome = run(CASES, lambda draw: seen(malformed=draw.case % 10 == 0), limits=limits)
    assert outcome.verdict is PASS
    assert {case for case in ran(outcome, 1) if case % 10 == 0} <= ran(outcome, 0)


def test_a_drawn_case_that_never_gets_an_answer_bars_a_pass_but_costs_no_round():
    cases = cases_with(CASES, history=lambda n: INCIDENT if n == 0 else None)
    outcome = run(cases, lambda draw: GAP if draw.side and draw.case == 0 else seen())
    assert (outcome.verdict, outcome.estimate.unrun) == (INCONCLUSIVE, 1)
    assert outcome.calls() < 700


def test_a_candidate_draws_the_same_beside_a_rival_that_runs_longer():
    def models(draw):
        return seen(draw.case % 20 != 1) if draw.side == 2 else steady(draw)

    alone, both = (run(CASES, m, candidates=2) for m in (steady, models))
    assert both.estimate == alone.estimate


@pytest.mark.parametrize("cases", [tagged(0), cases_with(CASES, tags=lambda n: (str(n % 40),))])
def test_the_forecast_starts_near_what_a_flawless_model_takes(cases):
    outcome, rules = run(cases, lambda draw: seen()), ([True] * CASES, Sampling(), Budget(DEFAULTS))
    for side in (0, 1):
        fewest, likely, most = planned_calls(cases, *rules, incumbent=not side)
        assert fewest == pytest.approx(outcome.calls(side), rel=0.02)
        assert fewest <= likely < CASES < most


@pytest.mark.parametrize("name", large_worlds.ON_MARGIN[3:10])
def test_a_corpus_that_is_built_to_mislead_a_sample_seldom_gets_a_verdict_on_the_margin(name):
    rng, world = np.random.default_rng(1), large_worlds.on_margin(name, 800)
    verdicts = Counter(play_world(world, rng).verdicts[0] for _ in range(20))
    assert max(verdicts[PASS], verdicts[FAIL]) <= 3


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(0, 10**6), st.lists(st.sampled_from([0, 0, 0.02, 0.5, 1]), min_size=7, max_size=7)
)
def test_any_sampled_run_ends_with_ordered_bounds_and_asks_for_no_call_twice(seed, shares):
    rng = np.random.default_rng(seed)
    lots = (rng.random((4, 520)) < np.array(shares[:4])[:, None]).tolist()
    unlabelled, tag, critical, copy = lots
    cases = cases_with(
        520,
        tags=lambda n: ("t",) * tag[n],
        critical=lambda n: critical[n] and n < 5,
        digest=lambda n: f"x:{n}" if copy[n] else str(n),
        history=lambda n: History(provenance_ref="harvest:") if n % 3 == seed % 6 else None,
    )

    def models(draw):
        gap, wrong, free = rng.random(3) < shares[4:]
        if gap:
            return GAP
        answer = seen(None, answer=str(wrong)) if unlabelled[draw.case] else seen(not wrong)
        return replace(answer, cost=0.0) if free else answer

    limits = {"t": {"accuracy_drop": 0.2}} if any(tag) else {}
    outcome = run(cases, models, labelled=lambda n: not unlabelled[n], tags=limits, max_repeats=3)
    estimate = outcome.estimate
    assert len(set(outcome.draws)) == len(outcome.draws)
    assert json.decode(json.encode(estimate), type=Estimate).measures == estimate.measures
    for each in estimate.measures:
        known = [figure for figure in (each.low, each.value, each.high) if figure is not None]
        assert known == pytest.approx(sorted(known))
    assert outcome.verdict is not PASS or estimate.cases_run >= 500
    assert outcome.sequential.figures(0).calls == outcome.calls(0)


@pytest.mark.parametrize("name", ["coin flips", "after a review", "three candidates"])
def test_the_simulations_shortcut_plays_the_same_game_as_single_calls(name):
    world = large_worlds.on_margin(name, 600)

    def observe(draw, right):
        if world.labelled and not world.labelled[draw.case]:
            return Observation(passed=None, answer=str(right))
        return Observation(passed=right)

    quick, slow = (play_world(world, np.random.default_rng(2), how) for how in (None, observe))
    assert quick == slow
