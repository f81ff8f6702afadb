"""The whole spec of harness/gate.py. Delete that file, and these failures say how to write it.

The wording of reasons is in harness/statistics/reasons.py; the gate only chooses among them.
"""

from datetime import date, timedelta
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from noworse.core.bundles import Bundle
from noworse.core.evidence import (
    AppCalls,
    AppEvidence,
    Branch,
    Estimate,
    Figures,
    LapsedStep,
    Measure,
    ProbedStep,
    RepeatedStep,
    Sample,
    ShadowRulings,
    TimesAlone,
    UnauthorizedCall,
)
from noworse.core.free_text import FreeTextAudit, JudgeView
from noworse.core.models import ModelFacts
from noworse.core.results import CandidateResult, Side
from noworse.core.uncovered import Difference, Subject
from noworse.core.verdicts import Budget, Check, Decision, Finding, Verdict

PASS, INCONCLUSIVE, FAIL, REFUSED = Verdict
BUDGET = Budget({"accuracy_drop": 0.05, "cost_ratio": 1.2})
TODAY = date(2027, 1, 2)
HEALTHY = Figures(calls=100, accuracy=0.9, cost_per_call=0.01, cost_per_completed=0.011, p95_ms=800)
CHEAP = Measure("cost_ratio", 1.0, 0.9, 1.1)
EXPENSIVE = Measure("cost_ratio", 3.0, 2.5, 3.5)


@pytest.fixture(scope="module")
def gate():
    """Imported here, so that without the file each sentence below still fails by its own name."""
    from noworse.harness import gate

    return gate


def drop(low=-0.02, high=0.02, **where):
    value = 0.0 if None in (low, high) else (low + high) / 2
    return Measure("accuracy_drop", value, low, high, **where)


def evidence(*measures, **changes):
    """By default, all that a pass under BUDGET needs."""
    whole = Estimate(incumbent=HEALTHY, candidate=HEALTHY, measures=(drop(), CHEAP), cases=100)
    return replace(whole, measures=measures or whole.measures, **changes)


def ids(count):
    return tuple(f"c{number}" for number in range(count))


def only_reason(decision, verdict):
    assert decision.verdict is verdict
    [reason] = decision.reasons
    return reason


class TestOneMeasureAgainstItsLimit:
    def test_it_passes_when_its_upper_bound_is_at_most_the_limit(self, gate):
        assert gate.within(drop(0.01, 0.05), 0.05) is PASS

    def test_it_fails_when_its_lower_bound_is_above_the_limit(self, gate):
        assert gate.within(drop(0.051, 0.2), 0.05) is FAIL

    def test_it_is_inconclusive_while_the_limit_lies_between_its_bounds(self, gate):
        assert gate.within(drop(-0.04, 0.051), 0.05) is INCONCLUSIVE
        assert gate.within(drop(0.05, 0.2), 0.05) is INCONCLUSIVE

    def test_a_missing_bound_shows_nothing_but_the_other_still_can(self, gate):
        assert gate.within(drop(None, None), 0.05) is INCONCLUSIVE
        assert gate.within(drop(None, 0.01), 0.05) is PASS
        assert gate.within(drop(0.1, None), 0.05) is FAIL

    def test_a_limit_of_zero_means_zero(self, gate):
        assert gate.within(Measure("unauthorized", 0, 0, 0), 0) is PASS
        assert gate.within(Measure("unauthorized", 1, 1, 1), 0) is FAIL

    def test_any_shown_rise_in_malformed_calls_fails_even_inside_the_limit(self, gate):
        assert gate.within(Measure("malformed_rise", 0.01, 0.001, 0.015), 0.02) is FAIL
        assert gate.tolerated("malformed_rise", 0.02) == 0
        assert gate.tolerated("accuracy_drop", 0.02) == 0.02

    def test_malformed_calls_pass_once_a_rise_above_the_limit_is_ruled_out(self, gate):
        assert gate.within(Measure("malformed_rise", 0.01, 0.0, 0.02), 0.02) is PASS
        assert gate.within(Measure("malformed_rise", 0.01, 0.0, 0.03), 0.02) is INCONCLUSIVE


class TestTheVerdict:
    def test_a_candidate_shown_inside_every_limit_passes_with_a_reason_for_each(self, gate):
        assert gate.judge(evidence(), BUDGET) == Decision(
            PASS,
            (
                "Accuracy did not change (between a fall of 2.0 and a rise of 2.0), "
                "inside the limit of 5.0 points.",
                "Cost per completed case is 1.00x the incumbent's (between 0.90x and 1.10x), "
                "inside the limit of 1.20x.",
            ),
            (
                Check("accuracy_drop", PASS, 0.0, (-0.02, 0.02), 0.05),
                Check("cost_ratio", PASS, 1.0, (0.9, 1.1), 1.2),
            ),
        )

    def test_one_limit_shown_broken_fails_however_good_the_rest_is(self, gate):
        decision = gate.judge(evidence(drop(-0.3, -0.2), EXPENSIVE), BUDGET)
        assert "3.00x the incumbent's (between 2.50x and 3.50x), over the limit" in only_reason(
            decision, FAIL
        )
        assert [check.verdict for check in decision.checks] == [PASS, FAIL]

    def test_a_fail_needs_no_finished_run_and_gives_only_what_failed(self, gate):
        decision = gate.judge(evidence(drop(-0.2, 0.2), EXPENSIVE, unrun=84, cases=9), BUDGET)
        assert only_reason(decision, FAIL).startswith("Cost per completed case")

    def test_an_open_check_is_inconclusive_and_says_what_would_settle_it(self, gate):
        decision = gate.judge(evidence(drop(-0.1, 0.1), CHEAP), BUDGET)
        assert only_reason(decision, INCONCLUSIVE).endswith(
            "About 3 more repeats of each case would settle it "
            "(600 calls, about $6.00), with `max_repeats` at 4 or more."
        )
        assert [check.verdict for check in decision.checks] == [INCONCLUSIVE, PASS]

    def test_a_measure_that_the_budget_does_not_name_is_not_judged(self, gate):
        slow = Measure("p95_ms", 9000, 8000, 9999)
        assert gate.judge(evidence(drop(), CHEAP, slow), BUDGET) == gate.judge(evidence(), BUDGET)

    def test_a_limit_for_a_tag_is_judged_on_that_tag_alone(self, gate):
        budget = Budget(BUDGET.limits, {"eu": {"accuracy_drop": 0.1}})
        measures = drop(), CHEAP, drop(0.2, 0.4, tag="eu"), drop(0.5, 0.7, tag="us")
        decision = gate.judge(evidence(*measures), budget)
        assert "on cases tagged `eu`" in only_reason(decision, FAIL)
        assert [(check.tag, check.limit) for check in decision.checks[2:]] == [("eu", 0.1)]

    def test_a_limit_holds_for_each_part_that_was_measured(self, gate):
        decision = gate.judge(evidence(drop(), drop(0.2, 0.4, part="training"), CHEAP), BUDGET)
        assert "on the training cases" in only_reason(decision, FAIL)


class TestMissingEvidenceNeverPasses:
    def test_a_limit_that_nothing_measured_is_inconclusive(self, gate):
        decision = gate.judge(evidence(drop()), BUDGET)
        assert "Cost per completed case is unknown" in only_reason(decision, INCONCLUSIVE)
        assert decision.checks[1] == Check("cost_ratio", INCONCLUSIVE, None, (None, None), 1.2)

    def test_an_empty_budget_passes_nothing(self, gate):
        assert "no limit" in only_reason(gate.judge(evidence(), Budget({})), INCONCLUSIVE)

    def test_every_case_must_have_run(self, gate):
        decision = gate.judge(evidence(unrun=1), BUDGET)
        assert "1 of 100 cases" in only_reason(decision, INCONCLUSIVE)

    def test_a_pass_needs_ten_labelled_cases(self, gate):
        assert gate.judge(evidence(unlabelled=90), BUDGET).verdict is PASS
        decision = gate.judge(evidence(unlabelled=91), BUDGET)
        assert "at least 10 labelled cases" in only_reason(decision, INCONCLUSIVE)

    def test_after_a_review_the_cases_that_both_answer_alike_count_towards_the_ten(self, gate):
        assert gate.judge(evidence(unlabelled=98, agreed=8), BUDGET).verdict is PASS
        assert gate.judge(evidence(unlabelled=98, agreed=7), BUDGET).verdict is INCONCLUSIVE

    def test_agreement_shows_nothing_while_neither_side_meets_any_label(self, gate):
        decision = gate.judge(evidence(unlabelled=98, agreed=98, unvouched=True), BUDGET)
        assert "incumbent passed no case" in only_reason(decision, INCONCLUSIVE)

    def test_matching_an_incumbent_that_passes_nothing_shows_nothing(self, gate):
        decision = gate.judge(evidence(incumbent=replace(HEALTHY, accuracy=0.0)), BUDGET)
        assert "incumbent passed no case" in only_reason(decision, INCONCLUSIVE)

    @pytest.mark.parametrize("side", ["incumbent", "candidate"])
    def test_at_most_a_tenth_of_a_sides_calls_may_go_unanswered(self, gate, side):
        assert gate.judge(evidence(**{side: replace(HEALTHY, errors=10)}), BUDGET).verdict is PASS
        decision = gate.judge(evidence(**{side: replace(HEALTHY, errors=11)}), BUDGET)
        assert f"The {side} gave no answer to 11 of 100" in only_reason(decision, INCONCLUSIVE)

    def test_unreviewed_disagreements_may_reach_the_margin_but_not_exceed_it(self, gate):
        assert gate.judge(evidence(unlabelled=50, disagreements=ids(5)), BUDGET).verdict is PASS
        decision = gate.judge(evidence(unlabelled=50, disagreements=ids(6)), BUDGET)
        assert "disagree on 6 unlabelled cases" in only_reason(decision, INCONCLUSIVE)

    def test_disagreements_share_the_margin_with_a_drop_that_would_pass(self, gate):
        fell, rose = (drop(0.02, 0.04), CHEAP), (drop(-0.3, -0.2), CHEAP)
        assert gate.judge(evidence(*fell, disagreements=ids(1)), BUDGET).verdict is PASS
        decision = gate.judge(evidence(*fell, disagreements=ids(3)), BUDGET)
        assert "with the drop of 3.0 points" in only_reason(decision, INCONCLUSIVE)
        assert gate.judge(evidence(*rose, disagreements=ids(6)), BUDGET).verdict is INCONCLUSIVE

    def test_a_drop_that_is_still_open_or_on_one_tag_uses_none_of_it(self, gate):
        unknown = Measure("accuracy_drop", None, None, 0.04)
        for other in (drop(0.0, 0.08), drop(0.02, 0.04, tag="eu"), unknown):
            assert not any(gate.obstacles(evidence(other, disagreements=ids(5)), BUDGET))

    def test_an_input_disagrees_once_however_many_cases_have_it(self, gate):
        seen = evidence(disagreements=ids(9), disagreements_apart=4)
        assert gate.judge(seen, BUDGET).verdict is PASS

    def test_disagreements_may_not_be_enough_to_fail_the_guard_of_a_tag(self, gate):
        def tagged(low):
            shares = (Measure("unreviewed", 0.5, low, 1, tag) for tag in ("de", "fr"))
            return evidence(disagreements=ids(4), unreviewed=tuple(shares))

        assert gate.judge(tagged(0.05), BUDGET).verdict is PASS
        decision = gate.judge(tagged(0.06), BUDGET)
        assert "50% of the cases tagged `de`" in only_reason(decision, INCONCLUSIVE)

    def test_under_a_tags_own_limit_their_share_may_not_exceed_it(self, gate):
        seen = evidence(disagreements=ids(1), unreviewed=(Measure("unreviewed", 0.2, -1, 1, "de"),))
        for limit, barred in ((0.2, False), (0.1, True)):
            budget = Budget(BUDGET.limits, {"de": {"accuracy_drop": limit}})
            assert any(gate.obstacles(seen, budget)) is barred

    def test_one_disagreement_on_a_critical_case_bars_a_pass(self, gate):
        seen = evidence(disagreements=ids(1), critical_differs=ids(1))
        assert "critical case `c0`" in only_reason(gate.judge(seen, BUDGET), INCONCLUSIVE)
        assert gate.judge(seen, Budget({"cost_ratio": 1.2})).verdict is PASS
        assert only_reason(gate.judge(replace(seen, disagreements=ids(9)), BUDGET), INCONCLUSIVE)

    def test_held_out_and_training_cases_each_have_the_margin_for_disagreements(self, gate):
        held_out = evidence(disagreements=ids(6), disagreements_apart=1)
        for count, verdict in ((2, PASS), (3, INCONCLUSIVE)):
            training = evidence(cases=50, copies=10, disagreements=ids(count))
            assert gate.judge(gate.with_training(held_out, training), BUDGET).verdict is verdict

    def test_what_differs_in_either_part_is_listed(self, gate):
        def part(case):
            own = (case,)
            differences = (Difference(Subject("tax"), own),)
            return evidence(disagreements=own, critical_differs=own, differences=differences)

        whole = gate.with_training(part("a"), part("b"))
        assert whole.disagreements == whole.critical_differs == ("a", "b")
        assert whole.differences == (Difference(Subject("tax"), ("a", "b")),)

    def test_disagreements_do_not_matter_where_accuracy_has_no_limit(self, gate):
        seen = evidence(unlabelled=50, disagreements=ids(50))
        assert gate.judge(seen, Budget({"cost_ratio": 1.2})).verdict is PASS

    def test_no_cases_at_all_is_inconclusive(self, gate):
        assert gate.judge(evidence(cases=0), BUDGET).verdict is INCONCLUSIVE

    def test_an_obstacle_is_given_alone_since_more_calls_would_not_help(self, gate):
        decision = gate.judge(evidence(drop(-0.9, 0.9), CHEAP, cases=3, unrun=1), BUDGET)
        assert "at least 10 labelled cases" in only_reason(decision, INCONCLUSIVE)

    def test_an_obstacle_is_what_further_repeats_cannot_fix(self, gate):
        assert not any(gate.obstacles(evidence(unrun=5, critical_open=ids(1)), BUDGET))
        assert any(gate.obstacles(evidence(cases=3), BUDGET))


def guard(name="accuracy_drop", low=0.3, **where):
    return Measure(name, 0.5, low, 0.7, **where)


class TestGuards:
    def test_a_tag_shown_to_drop_by_more_than_the_margin_fails_and_is_named(self, gate):
        decision = gate.judge(evidence(guards=(guard(tag="de"),)), BUDGET)
        assert "tagged `de` fell by 50.0 points" in only_reason(decision, FAIL)
        assert decision.checks[2:] == (
            Check("accuracy_drop", FAIL, 0.5, (0.3, 0.7), 0.05, "de", None, None, guard=True),
        )

    def test_so_does_a_requirement_and_so_do_unusable_answers(self, gate):
        guards = guard("requirement_drop", requirement="total"), guard("unusable_rise")
        unusable, requirement = gate.judge(evidence(guards=guards), BUDGET).reasons
        assert "unusable answers rose by 50.0 points" in unusable
        assert "calls that meet `total` fell by 50.0 points" in requirement

    def test_one_that_is_not_shown_over_the_margin_neither_bars_a_pass_nor_shows(self, gate):
        seen = evidence(guards=(guard(low=0.05, tag="de"),))
        assert gate.judge(seen, BUDGET) == gate.judge(evidence(), BUDGET)

    def test_only_a_tags_own_limit_on_accuracy_replaces_its_guard(self, gate):
        seen = evidence(guards=(guard(tag="de"), guard(tag="fr"), guard("unusable_rise")))
        budget = Budget(BUDGET.limits, {"de": {"accuracy_drop": 0.1}, "fr": {"p95_ms": 900}})
        assert [check.tag for check in gate.failed_guards(seen, budget)] == ["fr", None]

    def test_they_do_not_apply_where_accuracy_has_no_limit(self, gate):
        seen = evidence(guards=(guard(tag="de"),))
        assert gate.judge(seen, Budget({"cost_ratio": 1.2})).verdict is PASS

    def test_a_repaired_prompt_is_guarded_on_held_out_and_training_cases(self, gate):
        parts = (evidence(guards=(guard(tag=tag),)) for tag in ("de", "fr"))
        failed = gate.failed_guards(gate.with_training(*parts), BUDGET)
        assert [(check.tag, check.part) for check in failed] == [("de", None), ("fr", "training")]


class TestCriticalCases:
    def test_one_failure_is_a_fail_whatever_the_intervals_say(self, gate):
        decision = gate.judge(evidence(critical_failed=("eu-7",)), BUDGET)
        assert "critical case `eu-7`" in only_reason(decision, FAIL)

    def test_one_that_the_incumbent_fails_too_is_inconclusive_and_named(self, gate):
        decision = gate.judge(evidence(critical_shared=("eu-7",)), BUDGET)
        assert "Both models failed the critical case `eu-7`" in only_reason(decision, INCONCLUSIVE)

    def test_all_their_repeats_must_have_run(self, gate):
        decision = gate.judge(evidence(critical_open=("eu-7",)), BUDGET)
        assert "missing for the critical case `eu-7`" in only_reason(decision, INCONCLUSIVE)


class TestCallsThatWereCutShort:
    def test_they_pass_nothing_and_say_only_why_they_stopped(self, gate):
        decision = gate.judge(evidence(), BUDGET, "The spend cap stopped it.")
        assert only_reason(decision, INCONCLUSIVE) == "The spend cap stopped it."

    def test_a_fail_that_they_had_shown_stands(self, gate):
        decision = gate.judge(evidence(drop(), EXPENSIVE), BUDGET, "It went down.")
        assert (decision.verdict, decision.reasons[1:]) == (FAIL, ("It went down.",))


def of_an_app(incumbent=(), candidate=(), **more):
    old = AppCalls(**{"name": "Old", "model": "old", **dict(incumbent)})
    new = AppCalls(**{"name": "New", "model": "new", **dict(candidate)})
    fast = [Measure("p95_ratio", 1.0, 0.9, 1.1, tag) for tag in (None, "eu")]
    return evidence(drop(), CHEAP, *fast, app=AppEvidence(old, new, **more))


def taken_over(**evidence):
    return of_an_app(leaned_on={"spare": 0.5}, **evidence)


class TestAnApp:
    @pytest.mark.parametrize(("side", "name"), [("incumbent", "Old"), ("candidate", "New")])
    def test_a_side_with_no_call_to_its_model_cannot_pass(self, gate, side, name):
        decision = gate.judge(of_an_app(**{side: {"own": False}}), BUDGET)
        assert f"made no call to {name}" in only_reason(decision, INCONCLUSIVE)

    def test_a_side_that_never_ran_is_not_blamed_for_that(self, gate):
        assert gate.unreached(of_an_app(candidate={"own": False, "ran": False})) is None

    def test_an_answer_from_its_own_cache_is_no_evidence(self, gate):
        decision = gate.judge(of_an_app(cached=("c1",)), BUDGET)
        assert "cache" in only_reason(decision, INCONCLUSIVE)

    @pytest.mark.parametrize(
        ("cases", "first", "second", "verdict"),
        [
            (400, 100, 10, INCONCLUSIVE),
            (400, 100, 11, PASS),
            (400, 99, 0, PASS),
            (10, 10, 0, INCONCLUSIVE),
            (10, 9, 0, PASS),
        ],
    )
    def test_a_step_that_many_cases_take_and_their_repeats_do_not_is_cached(
        self, gate, cases, first, second, verdict
    ):
        step = RepeatedStep("Sort it", cases, first, second)
        assert gate.judge(of_an_app(repeated=(step,)), BUDGET).verdict is verdict

    @pytest.mark.parametrize(("in_cases", "least"), [(True, 6), (False, 3)])
    def test_a_step_that_new_inputs_take_only_once_is_in_a_full_cache(self, gate, in_cases, least):
        def judged(once):
            step = ProbedStep("Sort it", 8, once, in_cases)
            return gate.judge(of_an_app(probed=(step,)), BUDGET)

        assert "`Sort it` from a cache" in only_reason(judged(least), INCONCLUSIVE)
        assert judged(least - 1).verdict is PASS
        assert least in (gate.CACHED_PROBES, gate.CACHED_PROBES_OF_A_NEW_STEP)

    @pytest.mark.parametrize(
        ("cache_at", "cases", "same_replies", "verdict"),
        [
            ("app.py:3", 3, 0, INCONCLUSIVE),
            ("app.py:3", 2, 0, PASS),
            ("app.py:3", 1, 1, INCONCLUSIVE),
            (None, 2, 2, INCONCLUSIVE),
            (None, 3, 1, PASS),
        ],
    )
    def test_a_step_that_no_case_takes_again_is_in_a_cache_that_was_partly_full(
        self, gate, cache_at, cases, same_replies, verdict
    ):
        seen = of_an_app(lapsed=(LapsedStep("Sort it", cases, same_replies),), cache_at=cache_at)
        decision = gate.judge(seen, BUDGET)
        assert decision.verdict is verdict
        assert ("`Sort it` from a cache" in decision.reasons[0]) == (verdict is INCONCLUSIVE)
        assert (gate.LAPSES, gate.LAPSES_AFTER_SAME_REPLIES) == (3, 2)

    def test_a_step_that_was_never_taken_bars_a_pass_if_a_cache_may_hide_it(self, gate):
        both = {"unexpected": ("Sort it",), "cache_at": "app.py:3"}
        reason = only_reason(gate.judge(of_an_app(**both), BUDGET), INCONCLUSIVE)
        assert "`Sort it`" in reason and "app.py:3" in reason
        for name, value in both.items():
            assert gate.judge(of_an_app(**{name: value}), BUDGET).verdict is PASS

    def test_cases_that_other_models_took_over_share_the_margin_with_the_drop(self, gate):
        def judged(fell, counted, budget=BUDGET):
            seen = taken_over(taken_over=(Measure("taken_over", 0.5, counted, None),))
            return gate.judge(replace(seen, measures=(fell, CHEAP)), budget)

        none, some = drop(-0.01, 0.01), drop(0.02, 0.04)
        assert judged(none, 0.05).verdict is judged(some, 0.01).verdict is PASS
        assert judged(none, 0).verdict is PASS
        assert "turned to spare in 50%" in only_reason(judged(none, 0.06), INCONCLUSIVE)
        assert judged(some, 0.03).verdict is INCONCLUSIVE
        assert judged(none, 1, Budget({"cost_ratio": 2})).verdict is PASS

    def test_they_share_a_tags_own_limit_with_its_drop_too(self, gate):
        def judged(counted, tag="eu"):
            seen = taken_over(taken_over=(Measure("taken_over", counted, counted, None, tag),))
            measures = (drop(-0.01, 0.01), CHEAP, Measure("accuracy_drop", 0.1, 0, 0.2, "eu"))
            budget = Budget(BUDGET.limits, {"eu": {"accuracy_drop": 0.3}})
            return gate.judge(replace(seen, measures=measures), budget)

        assert judged(0.15).verdict is judged(1, "us").verdict is PASS
        assert "25% more of the cases tagged `eu`" in only_reason(judged(0.25), INCONCLUSIVE)

    def test_they_bar_a_pass_where_a_tags_guard_would_have_failed_on_them(self, gate):
        def obstacles(low, budget=BUDGET):
            harms = (Measure("taken_over", 1.0, low, 1.0, tag) for tag in ("eu", "eu"))
            return list(gate.obstacles(taken_over(harmed_tags=tuple(harms)), budget))

        [reason] = obstacles(0.06)
        assert "tagged `eu`" in reason and not obstacles(0.05)
        assert not obstacles(0.06, Budget(BUDGET.limits, {"eu": {"accuracy_drop": 0.3}}))

    def test_no_other_model_may_take_over_a_critical_case(self, gate):
        seen = taken_over(critical_taken_over=("c1",))
        assert "c1" in only_reason(gate.judge(seen, BUDGET), INCONCLUSIVE)
        assert gate.judge(seen, Budget({"cost_ratio": 2})).verdict is PASS

    @pytest.mark.parametrize("key", ["taken_over", "harmed_tags", "critical_taken_over"])
    def test_what_they_took_over_counts_on_training_cases_too(self, gate, key):
        found = ("c1",) if "critical" in key else (Measure("taken_over", 1.0, 1.0, 1.0),)
        for parts in permutations([of_an_app(), taken_over(**{key: found})]):
            assert "turned to spare" in next(gate.obstacles(gate.with_training(*parts), BUDGET))

    def test_a_candidate_that_rulings_on_its_shadow_bar_cannot_pass(self, gate):
        def judged(lost, budget=BUDGET):
            return gate.judge(of_an_app(rulings=ShadowRulings(lost, 0, 9, 0, 100, 100)), budget)

        assert judged(5).verdict is judged(9, Budget({"cost_ratio": 2})).verdict is PASS
        assert "ruled `New` worse on 6" in only_reason(judged(6), INCONCLUSIVE)

    def test_the_incumbent_may_not_stand_in_for_the_candidate(self, gate):
        decision = gate.judge(of_an_app(candidate={"stand_ins": {"old": "Sort it"}}), BUDGET)
        assert "falls back" in only_reason(decision, INCONCLUSIVE)
        spare = of_an_app(candidate={"stand_ins": {"spare": "Sort it"}})
        assert gate.judge(spare, BUDGET).verdict is PASS

    def test_nothing_has_moved_if_both_sides_call_both_models(self, gate):
        decision = gate.judge(of_an_app({"others": ("new",)}, {"others": ("old",)}), BUDGET)
        assert "calls both old and new" in only_reason(decision, INCONCLUSIVE)

    def test_a_step_may_have_been_on_either_model_all_along(self, gate):
        same = {"model": "old", "others": ("old",), "stand_ins": {"old": ""}}
        for sides in ({"others": ("new",)}, {}), ({}, {"others": ("old",)}), (same, same):
            assert gate.judge(of_an_app(*sides), BUDGET).verdict is PASS

    @pytest.mark.parametrize("tag", [None, "eu"])
    def test_a_latency_that_only_a_queue_may_keep_inside_its_limit_cannot_pass(self, gate, tag):
        limit = {"p95_ratio": 1.5}
        budget = Budget(BUDGET.limits, {tag: limit}) if tag else Budget(BUDGET.limits | limit)

        def judged(high, budget=budget):
            ratio = Measure("p95_ratio", None, None, high, tag)
            return gate.judge(of_an_app(unqueued=(ratio,)), budget)

        assert "`concurrency: 1`" in only_reason(judged(1.51), INCONCLUSIVE)
        assert judged(1.5).verdict is judged(None).verdict is judged(9, BUDGET).verdict is PASS


class TestARepairedPrompt:
    def test_its_training_cases_can_fail_it_on_accuracy_and_unauthorized_calls_alone(self, gate):
        training = evidence(drop(0.2, 0.4), Measure("unauthorized", 1, 1, 1), EXPENSIVE)
        budget = Budget(BUDGET.limits | {"unauthorized": 0})
        decision = gate.judge(gate.with_training(evidence(), training), budget)
        failed = [(check.name, check.part) for check in decision.checks if check.verdict is FAIL]
        assert failed == [("accuracy_drop", "training"), ("unauthorized", "training")]

    def test_what_is_unrun_critical_or_changed_counts_in_either_part(self, gate):
        lists = ("critical_failed", "critical_shared", "critical_open", "broke", "fixed", "flaky")
        parts = (evidence(unrun=n, **dict.fromkeys(lists, (f"c{n}",))) for n in (2, 3))
        whole = gate.with_training(*parts)
        assert whole.unrun == 5
        assert {getattr(whole, name) for name in lists} == {("c2", "c3")}

    def test_it_cannot_pass_before_its_training_cases_have_run(self, gate):
        decision = gate.judge(gate.without_training(evidence(unrun=2), 40), BUDGET)
        assert "42 of 100 cases" in only_reason(decision, INCONCLUSIVE)


def finding(message, severity="error", candidate=None):
    return Finding(code="any", severity=severity, message=message, candidate=candidate)


class TestRefusals:
    def test_an_error_refuses_the_candidate_that_it_names_or_else_all(self, gate):
        found = [finding("all"), finding("a", candidate="a"), finding("none", "warning")]
        assert gate.refusals(found, "a") == found[:2]
        assert gate.refusals(found, "b") == gate.refusals(found, None) == found[:1]

    def test_the_reasons_are_those_of_the_first_five_errors_each_given_once(self, gate):
        errors = [finding(message) for message in "aabcde"]
        assert gate.refused(errors) == Decision(REFUSED, ("a", "b", "c", "d"))

    def test_a_migration_is_ready_while_one_candidate_can_be_called(self, gate):
        found = [finding("unpriced", candidate="a")]
        assert gate.is_ready(found, ["a", "b"])
        assert not gate.is_ready(found, ["a"])

    def test_with_no_candidate_it_is_ready_unless_the_suite_has_an_error(self, gate):
        assert gate.is_ready([], [])
        assert not gate.is_ready([finding("unsatisfiable")], [])


def candidate(name, verdict=PASS, cost=1.0, accuracy=0.9, p95=500, days_left=None):
    shutdown = None if days_left is None else TODAY + timedelta(days_left)
    bundle = Bundle(name=name, provider="openai", model=name, prompt="")
    figures = Figures(cost_per_completed=cost, accuracy=accuracy, p95_ms=p95)
    return CandidateResult(
        side=Side(bundle=bundle, facts=ModelFacts(shutdown=shutdown), figures=figures),
        decision=Decision(verdict, ()),
        estimate=None if verdict is REFUSED else evidence(),
    )


class TestSeveralCandidates:
    def test_a_migration_takes_the_best_of_pass_inconclusive_fail_and_refused(self, gate):
        assert gate.best([REFUSED, FAIL, INCONCLUSIVE, PASS]) is PASS
        assert gate.best([FAIL, INCONCLUSIVE, REFUSED]) is INCONCLUSIVE
        assert gate.best([REFUSED, FAIL]) is FAIL
        assert gate.best([]) is REFUSED

    def test_the_cheapest_that_passes_is_recommended(self, gate):
        field = [
            candidate("best", cost=3, accuracy=1.0, p95=100),
            candidate("cheap", cost=2),
            candidate("cheapest", INCONCLUSIVE, cost=1),
        ]
        assert gate.recommend(field, TODAY) == "cheap"

    def test_one_with_90_days_or_fewer_left_is_not_recommended(self, gate):
        field = [candidate("cheap", cost=1, days_left=90), candidate("b", cost=2, days_left=91)]
        assert gate.recommend(field, TODAY) == "b"
        assert gate.recommend(field[:1], TODAY) is None

    def test_none_is_recommended_when_none_passes(self, gate):
        assert gate.recommend([candidate("a", FAIL), candidate("b", INCONCLUSIVE)], TODAY) is None

    def test_at_one_price_accuracy_decides_and_then_speed(self, gate):
        assert gate.recommend([candidate("a", p95=1), candidate("b", accuracy=0.95)], TODAY) == "b"
        assert gate.recommend([candidate("a"), candidate("b", p95=499)], TODAY) == "b"

    def test_an_unknown_figure_is_never_the_best(self, gate):
        assert (
            gate.recommend([candidate("unknown", cost=None), candidate("b", cost=9)], TODAY) == "b"
        )
        assert gate.recommend([candidate("unknown", accuracy=None), candidate("b")], TODAY) == "b"

    def test_the_frontier_keeps_each_that_no_other_beats_on_every_axis(self, gate):
        field = [
            candidate("cheap", FAIL, cost=0.5),
            candidate("accurate", accuracy=0.99),
            candidate("fast", p95=100),
            candidate("beaten"),
        ]
        assert gate.frontier(field) == ["cheap", "accurate", "fast"]

    def test_one_that_stopped_on_cheap_cases_counts_by_its_ratio_to_the_incumbent(self, gate):
        few = replace(HEALTHY, calls=16, cost_per_completed=HEALTHY.cost_per_completed / 10)
        early = replace(candidate("early", cost=0.003), estimate=evidence(incumbent=few))
        widest = evidence(candidate=Figures(calls=200))
        field = [early, replace(candidate("full", cost=0.01), estimate=widest)]
        assert (gate.recommend(field, TODAY), gate.frontier(field)) == ("full", ["full"])

    def test_the_reason_names_the_first_unauthorized_call_of_the_part_that_failed(self, gate):
        call = UnauthorizedCall(case="c7", tool="pay", call="", rule="no", turn=2, trace=())
        found = evidence(Measure("unauthorized", 1, 1, 1), unauthorized=(call,))
        other = replace(
            found, unauthorized=(replace(call, case="c9"),), candidate=Figures(), cases_run=7
        )
        both = gate.with_training(found, other)
        held_out, training = gate.judge(both, Budget({"unauthorized": 0})).reasons
        assert "`pay` in turn 2 of the case `c7`" in held_out
        assert ("`c9`" in training, both.in_training) == (True, ("c9",))
        assert (both.training, both.training_run) == (Branch(100, HEALTHY, Figures()), 7)

    def test_equals_share_the_frontier_and_one_never_called_is_not_on_it(self, gate):
        field = [candidate("a"), candidate("b"), candidate("refused", REFUSED, cost=0)]
        assert gate.frontier(field) == ["a", "b"]


@settings(derandomize=True, database=None, deadline=None)
@given(st.floats(-1, 1), st.floats(0, 1), st.floats(0, 1), st.floats(0, 1))
def test_a_looser_limit_never_gives_a_worse_verdict(gate, low, width, limit, more):
    seen = evidence(drop(low, low + width), unlabelled=9, disagreements=ids(9))
    tight, loose = (
        gate.judge(seen, Budget({"accuracy_drop": each})).verdict for each in (limit, limit + more)
    )
    assert gate.best([tight, loose]) is loose


class TestRepeatedInputs:
    def test_the_ten_cases_that_a_pass_needs_must_have_different_inputs(self, gate):
        decision = gate.judge(evidence(copies=91, scored_copies=91), BUDGET)
        assert "these 100 have 9 inputs" in only_reason(decision, INCONCLUSIVE)
        assert gate.judge(evidence(copies=90, scored_copies=90), BUDGET).verdict is PASS

    def test_copies_do_not_dilute_the_share_of_disagreements(self, gate):
        some = evidence(unlabelled=10, disagreements=ids(4))
        assert gate.judge(replace(some, copies=20), BUDGET).verdict is PASS
        assert gate.judge(replace(some, copies=21), BUDGET).verdict is INCONCLUSIVE


class TestAnswersThatCouldNotBeScored:
    def test_one_bars_a_pass_and_fails_nobody(self, gate):
        decision = gate.judge(evidence(unscored={"It is too long.": 1}), BUDGET)
        assert "It is too long." in only_reason(decision, INCONCLUSIVE)

    def test_those_on_training_cases_count_too(self, gate):
        both = gate.with_training(evidence(unscored={"a": 1}), evidence(unscored={"a": 2}))
        assert both.unscored == {"a": 3}


class TestReruns:
    def test_the_gaps_of_earlier_runs_bar_a_pass_as_its_own_do(self, gate):
        assert gate.judge(evidence(recent_gaps={"candidate": (10, 100)}), BUDGET).verdict is PASS
        decision = gate.judge(evidence(recent_gaps={"candidate": (11, 100)}), BUDGET)
        assert "11 of its last 100 calls" in only_reason(decision, INCONCLUSIVE)

    def test_an_earlier_critical_failure_is_named_as_such_on_any_cases(self, gate):
        held_out, training = (evidence(critical_failed=(c,), critical_earlier=(c,)) for c in "ab")
        decision = gate.judge(gate.with_training(held_out, training), BUDGET)
        assert "`a`, `b` was in an earlier call" in only_reason(decision, FAIL)

    def test_the_first_try_has_the_stated_risk_and_all_others_share_a_fifth_of_it(self, gate):
        assert (gate.risk_share(1), gate.risk_share(2)) == (1, 0.1)
        assert sum(map(gate.risk_share, range(2, 10_000))) == pytest.approx(0.2, abs=1e-3)

    def test_a_run_that_was_cut_short_or_spoilt_is_no_try_unless_it_failed(self, gate):
        open_ = replace(candidate("a", INCONCLUSIVE), estimate=evidence())
        assert gate.spent_its_risk(open_, BUDGET)
        for change in ({"halted": "Down."}, {"estimate": evidence(cases=5)}, {"estimate": None}):
            assert not gate.spent_its_risk(replace(open_, **change), BUDGET)
        assert gate.spent_its_risk(replace(candidate("a", FAIL), halted="Down."), BUDGET)


def test_a_pass_says_what_share_of_calls_could_hold_an_unseen_runaway(gate):
    assert "in up to 3% of calls" in gate.judge(evidence(unseen_share=0.03), BUDGET).reasons[1]


@pytest.mark.parametrize(("days", "gone"), [(-1, True), (0, True), (1, False), (None, False)])
def test_a_model_is_gone_from_its_shutdown_date_on(gate, days, gone):
    facts = ModelFacts(shutdown=None if days is None else TODAY + timedelta(days))
    assert gate.is_gone(facts, TODAY) is gone


@pytest.mark.parametrize(("ratio", "mixed"), [(1.0, False), (0.9905, False), (0.9895, True)])
def test_price_tables_are_mixed_unless_they_give_one_cost_ratio(gate, ratio, mixed):
    assert gate.mixed_prices([1.0, ratio]) == [(0, 1), (1, 0)] * mixed


def test_of_two_price_tables_the_cost_is_judged_by_the_one_worse_for_the_candidate(gate):
    by_table = [(0.94, 0.9, 1.0), (1.88, 1.8, 2.0)]
    for ratios in (by_table, by_table[::-1]):
        assert gate.worse_for_candidate(ratios) == [1.88, 1.8, 2.0]


def audited(**changes):
    return evidence(audit=replace(FreeTextAudit(pairs=90, labelled=30), **changes))


class TestFreeText:
    def test_it_passes_on_peoples_labels(self, gate):
        decision = gate.judge(audited(), BUDGET)
        assert decision.verdict is PASS
        assert "People labelled 30 pairs" in decision.reasons[0]

    def test_nothing_passes_before_a_person_has_labelled_a_pair_whatever_the_judge_says(self, gate):
        kind = JudgeView(model="j", incumbent=0.8, candidate=0.9)
        decision = gate.judge(audited(labelled=0, awaiting=7, judge=kind), BUDGET)
        reason = only_reason(decision, INCONCLUSIVE)
        assert "judge's standard, accuracy rose by 10.0 points" in reason
        assert "7 pairs await `noworse review`" in reason

    def test_a_judge_that_is_the_standard_needs_no_label_and_the_pass_says_whose_it_is(self, gate):
        decision = gate.judge(audited(standard="judge", labelled=0), BUDGET)
        assert decision.verdict is PASS
        assert "the judge's verdict" in decision.reasons[0]

    def test_up_to_a_tenth_of_the_pairs_may_lack_an_answer_or_a_grade(self, gate):
        assert gate.judge(audited(lost=10), BUDGET).verdict is PASS
        reason = only_reason(gate.judge(audited(pairs=899, lost=101), BUDGET), INCONCLUSIVE)
        assert "101 of 1,000 pairs lack" in reason

    def test_the_candidates_ungraded_answers_must_fit_in_what_is_left_of_the_margin(self, gate):
        def judged(one_sided):
            estimate = audited(standard="judge", pairs=950, lost=74, one_sided=one_sided)
            estimate = replace(estimate, measures=(Measure("accuracy_drop", 0.0625, 0.0, 0.1),))
            return gate.judge(estimate, Budget({"accuracy_drop": 0.125}))

        assert judged(64).verdict is PASS
        assert "65 of 1,024 pairs the judge graded only" in only_reason(judged(65), INCONCLUSIVE)
        assert gate.judge(audited(one_sided=5), Budget({"cost_ratio": 1.2})).verdict is PASS

    def test_answers_without_any_judged_text_pass_nothing(self, gate):
        reason = only_reason(gate.judge(audited(has_text=False), BUDGET), INCONCLUSIVE)
        assert "`judge.fields`" in reason

    def test_the_text_of_every_critical_case_must_be_judged(self, gate):
        decision = gate.judge(audited(critical_open=("c1",), awaiting=1), BUDGET)
        assert "`c1`" in only_reason(decision, INCONCLUSIVE)


def sampled(high=None, low=0.0, inputs=200, **changes):
    """Both models ran on 200 of 5,000 cases. `high` bounds the share that could disagree."""
    harm = None if high is None else Measure("unreviewed", low, low, high)
    counts = {"cases": 5000, "cases_run": 500, "skipped": 4500} | changes
    return evidence(sample=Sample(200, inputs, harm), **counts)


class TestASampleOfALargeCorpus:
    def test_it_can_pass_and_the_last_reason_says_how_many_cases_ran(self, gate):
        decision = gate.judge(sampled(), BUDGET)
        assert decision.verdict is PASS
        assert "500 of the 5,000 cases had run" in decision.reasons[-1]

    def test_it_cannot_pass_while_a_case_that_must_run_has_not(self, gate):
        reason = only_reason(gate.judge(sampled(unrun=1), BUDGET), INCONCLUSIVE)
        assert "cases that a pass needs" in reason

    def test_disagreements_count_against_the_sample_and_not_the_corpus(self, gate):
        assert gate.judge(sampled(disagreements=ids(10)), BUDGET).verdict is PASS
        reason = only_reason(gate.judge(sampled(disagreements=ids(11)), BUDGET), INCONCLUSIVE)
        assert "11 unlabelled cases of a sample of 200" in reason

    def test_their_share_in_the_whole_corpus_must_be_shown_inside_the_margin(self, gate):
        assert gate.judge(sampled(high=0.05), BUDGET).verdict is PASS
        assert "too small" in only_reason(gate.judge(sampled(high=0.051), BUDGET), INCONCLUSIVE)
        assert gate.judge(sampled(high=1), Budget({"cost_ratio": 1.2})).verdict is PASS

    def test_a_share_that_is_shown_outside_it_needs_no_more_cases(self, gate):
        assert gate.sampled_harm(sampled(low=0.06, high=0.2), BUDGET) is FAIL

    def test_the_same_holds_for_a_sample_of_training_cases(self, gate):
        for high, verdict in ((0.05, PASS), (0.051, INCONCLUSIVE)):
            whole = gate.with_training(sampled(), sampled(high=high))
            assert gate.judge(whole, BUDGET).verdict is verdict

    def test_a_repair_counts_the_cases_of_both_parts(self, gate):
        whole = gate.with_training(sampled(), sampled(cases_run=600, skipped=400))
        assert (whole.cases_run, whole.skipped) == (1100, 4900)
        assert gate.with_training(evidence(), evidence()).cases_run == 0


def bars(gate, lost, won, ruled, unruled, cases, margin):
    return gate.ruled_worse(ShadowRulings(lost, won, ruled, unruled, 1000, cases), margin)


class TestRulingsOnAShadowsCalls:
    def test_they_bar_a_candidate_whose_net_losses_are_over_the_margin(self, gate):
        for lost, won, barred in ((2, 0, False), (3, 0, True), (3, 1, False), (4, 1, True)):
            assert bars(gate, lost, won, ruled=5, unruled=0, cases=8, margin=0.25) is barred

    def test_differences_that_nobody_has_ruled_on_bar_nothing(self, gate):
        assert not bars(gate, 0, 0, ruled=0, unruled=100, cases=100, margin=0)

    def test_a_few_rulings_say_nothing_of_the_rest_either_way(self, gate):
        assert not bars(gate, 3, 0, ruled=3, unruled=97, cases=100, margin=0.05)
        assert bars(gate, 3, 0, ruled=3, unruled=97, cases=100, margin=0.02)

    def test_the_rest_count_at_the_rate_of_loss_that_is_shown(self, gate):
        # 14 - 2 - 2 * 4 is 4 of 32, so the other 64 add 8 to the 12.
        for cases, barred in ((80, False), (79, True)):
            assert bars(gate, 14, 2, 32, unruled=64, cases=cases, margin=0.25) is barred


class TestASharedQueue:
    @pytest.mark.parametrize(
        ("shared", "alone", "held"), [(141, 100, True), (140, 100, False), (141, 0, False)]
    )
    def test_an_incumbent_that_is_much_faster_alone_was_held_up(self, gate, shared, alone, held):
        assert gate.held_up(TimesAlone(shared, alone)) is held

    def test_a_candidate_that_is_over_the_limit_when_both_run_alone_cannot_pass(self, gate):
        def judged(candidate_ms, budget):
            measures = drop(), CHEAP, Measure("p95_ratio", 1.0, 0.9, 1.1)
            return gate.judge(evidence(*measures, alone=TimesAlone(900, 200, candidate_ms)), budget)

        timed = Budget(BUDGET.limits | {"p95_ratio": 1.5})
        assert "concurrency: 1" in only_reason(judged(301, timed), INCONCLUSIVE)
        assert judged(300, timed).verdict is judged(900, BUDGET).verdict is PASS
