"""What the figures and their bounds mean."""

import re

import pytest

from noworse.core.verdicts import Budget, Verdict
from noworse.harness.gate import judge
from tests.statistics.helpers import DEFAULTS, candidate_is, cases_with, run, seen, steady

PASS, INCONCLUSIVE, FAIL, _ = Verdict


def test_every_measure_is_estimated_so_that_another_budget_can_be_tried():
    estimate = run(100, steady, limits={"accuracy_drop": 0.05}).estimate
    assert judge(estimate, Budget({"p95_ms": 250, "unauthorized": 0})).verdict is PASS
    assert judge(estimate, Budget({"p95_ms": 150})).verdict is FAIL


def test_a_stricter_confidence_widens_the_bounds():
    usual, strict = (run(200, steady, confidence=c).measure("accuracy_drop") for c in (0.95, 0.99))
    assert strict.low < usual.low < usual.high < strict.high


def test_repeats_settle_the_corpus_but_only_more_cases_settle_traffic():
    assert run(40, steady).verdict is PASS
    outcome = run(40, steady, claim="traffic")
    assert outcome.verdict is INCONCLUSIVE
    assert "About 60 more cases would settle it (120 calls, about $0.12)" in outcome.reasons
    assert run(100, steady, claim="traffic").verdict is PASS


def test_the_repeats_that_a_reason_asks_for_do_settle_it():
    model = candidate_is(lambda draw: seen(draw.case >= 4))
    short = run(100, model, exhaustive=True, repeats=2)
    more = int(re.search(r"About (\d+) more repeats", short.reasons)[1])
    assert run(100, model, exhaustive=True, repeats=2 + more).verdict is PASS
    assert run(100, model, exhaustive=True, repeats=1 + more).verdict is INCONCLUSIVE


def test_both_claims_are_given_whichever_decides():
    outcome = run(40, steady)
    claims = outcome.estimate.claims
    assert outcome.measure("accuracy_drop") == claims["corpus"]
    assert claims["corpus"].high <= 0.05 < claims["traffic"].high


def test_a_case_weighs_the_same_however_often_it_ran():
    cases = cases_with(200, critical=lambda index: index < 100)
    outcome = run(cases, lambda draw: seen(draw.case < 100, cost=3 if draw.case < 100 else 1))
    figures = outcome.estimate.candidate
    assert (figures.calls, figures.accuracy, figures.cost_per_call) == (400, 0.5, 2)
    assert figures.cost_per_completed == 4


def test_a_net_gain_hides_neither_a_broken_case_nor_a_broken_tag():
    def models(draw):
        if draw.case == 50:
            return seen(draw.repeat != 1)
        return seen(draw.case >= 2 if draw.side else not 2 <= draw.case < 8)

    cases = cases_with(60, tags=lambda index: ("eu",) if index < 2 else ("us",))
    estimate = run(cases, models, exhaustive=True).estimate
    assert (estimate.broke, len(estimate.fixed), estimate.flaky) == (("c0", "c1"), 6, ("c50",))
    branch = estimate.tags["eu"]
    assert (branch.cases, branch.incumbent.accuracy, branch.candidate.accuracy) == (2, 1, 0)


def test_a_limit_for_a_tag_can_fail_a_candidate_that_passes_overall():
    cases = cases_with(300, tags=lambda index: ("eu",) if index < 20 else ())
    model = candidate_is(lambda draw: seen(draw.case >= 8))
    assert run(cases, model).verdict is PASS
    assert run(cases, model, tags={"eu": {"accuracy_drop": 0.1}}).verdict is FAIL


def test_a_small_tags_limit_is_settled_by_repeating_its_cases_alone():
    cases = cases_with(300, tags=lambda index: ("eu",) if index < 20 else ())
    outcome = run(cases, steady, tags={"eu": {"accuracy_drop": 0.1}})
    assert outcome.verdict is PASS
    assert {draw.case for draw in outcome.draws if draw.repeat} == set(range(20))


class TestCost:
    def test_a_cheaper_call_can_be_a_more_expensive_completed_case(self):
        model = candidate_is(lambda draw: seen(draw.case % 2 > 0, cost=0.0009))
        outcome = run(100, model, limits={"cost_ratio": 1.2}, exhaustive=True)
        assert (outcome.verdict, outcome.measure("cost_ratio").value) == (FAIL, pytest.approx(1.8))

    def test_doubt_about_accuracy_is_doubt_about_cost(self):
        ratio = run(100, steady).measure("cost_ratio")
        assert ratio.low < 0.96 < 1.04 < ratio.high

    def test_one_call_without_usage_makes_it_unknown_and_is_counted(self):
        outcome = run(100, lambda draw: seen(cost=None if draw == (1, 7, 0) else 0.001))
        assert (outcome.verdict, outcome.estimate.candidate.cost_per_call) == (INCONCLUSIVE, None)
        assert "1 call to the candidate came back without token usage" in outcome.reasons
        assert outcome.calls() == 100

    @pytest.mark.parametrize("incumbent", [0.0, 0.001])
    def test_a_free_candidate_meets_even_a_limit_of_zero(self, incumbent):
        limits = {**DEFAULTS, "cost_ratio": 0}
        outcome = run(100, lambda draw: seen(cost=0.0 if draw.side else incumbent), limits=limits)
        assert outcome.verdict is PASS

    def test_any_price_is_too_much_beside_a_free_incumbent(self):
        outcome = run(100, lambda draw: seen(cost=1e-9 * draw.side))
        assert outcome.verdict is FAIL
        assert "the incumbent costs nothing" in outcome.reasons


class TestLatency:
    def test_differences_below_fifty_milliseconds_neither_fail_nor_block(self):
        assert run(100, lambda draw: seen(ms=45 if draw.side else 2)).verdict is PASS
        assert run(100, lambda draw: seen(ms=80 if draw.side else 2)).verdict is FAIL

    def test_an_absolute_target_has_no_such_floor(self):
        assert run(100, lambda draw: seen(ms=45), limits={"p95_ms": 40}).verdict is FAIL

    def test_sixty_calls_put_no_upper_bound_on_it(self):
        p95 = run(20, steady, exhaustive=True, confidence=0.975).measure("p95_ms")
        assert (p95.value, p95.high) == (200, None)

    def test_percentiles_are_latencies_that_occurred(self):
        figures = run(100, lambda draw: seen(ms=draw.case + 1), exhaustive=True).estimate.candidate
        assert (figures.p50_ms, figures.p95_ms) == (50, 95)


class TestToolCalls:
    limits = (*DEFAULTS.items(), ("unauthorized", 0), ("malformed_rise", 0.02))

    def test_clean_models_pass(self):
        assert run(100, steady, limits=dict(self.limits)).verdict is PASS

    def test_one_unauthorized_call_fails_even_if_the_incumbent_made_it_too(self):
        outcome = run(100, lambda draw: seen(unauthorized=draw.case == 7), limits=dict(self.limits))
        assert outcome.verdict is FAIL

    def test_one_fails_even_if_the_provider_was_lost_on_a_later_turn(self):
        lost = seen(None, gap=True, unauthorized=1)
        outcome = run(100, lambda d: lost if d == (1, 7, 0) else seen(), limits=dict(self.limits))
        assert (outcome.verdict, outcome.measure("unauthorized").value) == (FAIL, 1)

    def test_a_rise_in_malformed_calls_fails_although_every_case_passes(self):
        model = candidate_is(lambda draw: seen(malformed=draw.case < 3))
        outcome = run(100, model, limits=dict(self.limits))
        assert outcome.verdict is FAIL
        assert "no rise is allowed" in outcome.reasons


class TestUnlabelledCases:
    @staticmethod
    def differing_below(count):
        def models(draw):
            if draw.case >= 100:
                return seen(draw.case % 2 > 0)
            return seen(None, answer=f"side {draw.side}" if draw.case < count else "same")

        return run(140, models, labelled=lambda index: index >= 100)

    def test_they_are_never_passes(self):
        outcome = self.differing_below(7)
        assert (outcome.verdict, outcome.estimate.candidate.accuracy) == (PASS, 0.5)
        assert outcome.estimate.disagreements == tuple(f"c{index}" for index in range(7))

    def test_they_are_not_repeated_for_the_sake_of_accuracy(self):
        assert not [d for d in self.differing_below(0).draws if d.case < 100 and d.repeat > 1]

    def test_enough_disagreements_bar_a_pass_and_say_how_many_to_label(self):
        outcome = self.differing_below(10)
        assert outcome.verdict is INCONCLUSIVE
        assert "Label at least 3 with `noworse review`" in outcome.reasons

    def test_an_unreadable_answer_is_a_disagreement(self):
        model = candidate_is(lambda draw: seen(False), lambda draw: seen(None, answer="a"))
        assert run(10, model, labelled=lambda _: False).estimate.agreement.value == 0

    def test_with_no_labels_the_answer_is_an_agreement_rate(self):
        def models(draw):
            return seen(None, answer="b" if draw.side and draw.case < 20 else "a")

        outcome = run(100, models, labelled=lambda _: False)
        share = outcome.estimate.agreement
        assert (outcome.verdict, outcome.estimate.candidate.accuracy) == (INCONCLUSIVE, None)
        assert 0.65 < share.low < share.value == 0.8 < share.high < 0.9
        assert "agree on 80.0% of the cases" in outcome.reasons

    def test_with_no_labels_a_price_can_still_fail(self):
        outcome = run(
            100, lambda draw: seen(None, cost=1 + 2 * draw.side), labelled=lambda _: False
        )
        assert outcome.verdict is FAIL
