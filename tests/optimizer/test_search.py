import pytest
from msgspec import structs

from noworse.core.errors import ProviderError, SpendCapReached
from noworse.core.verdicts import Budget
from noworse.optimizer.search import PATIENCE, Ending
from tests.optimizer.support import PROMPT, Task, every_third, numbered

RULE = f"{PROMPT} Mind the total."
HALF_PRICE = Budget({"accuracy_drop": 0.05, "cost_ratio": 0.5})


def needs_rule(bundle, case):
    return "Mind the total" in bundle.prompt or not every_third(case)


def needs_turns(count):
    return lambda bundle, case: len(bundle.demonstrations) >= 2 * count or not every_third(case)


def never_learns(bundle, case):
    return not every_third(case)


def test_demonstrations_are_tried_before_any_reflection():
    task = Task(needs_turns(2))
    assert len(task.search().demonstrations) == 2
    assert task.requests == []


def test_more_demonstrations_are_tried_when_a_few_are_not_enough():
    assert len(Task(needs_turns(4)).search().demonstrations) == 4


def test_a_rewrite_repairs_what_demonstrations_do_not():
    best = Task(needs_rule, [RULE]).search()
    assert (best.instructions, best.demonstrations) == (RULE, ())


def test_feedback_names_the_requirement_the_expected_value_and_the_incumbents_answer():
    task = Task(needs_rule, [RULE])
    task.search()
    assert "total: expected 12.5, got 99" in task.requests[0]
    assert "old says so" in task.requests[0]


def test_the_search_stops_at_the_budget_without_running_every_case():
    task = Task(needs_rule, [RULE], cases=numbered(2000))
    assert task.search()
    assert task.ending is Ending.REACHED
    assert len(task.calls) < 100


def test_no_answer_is_paid_for_twice():
    task = Task(never_learns, [f"{PROMPT} Try {n}." for n in range(9)])
    task.search()
    keys = [(bundle.digest, case.id) for bundle, case in task.calls]
    assert len(keys) == len(set(keys))


def test_answers_from_the_first_gate_are_not_paid_for_again():
    first = Task(needs_rule, [RULE])
    sides = first.problem.incumbent, first.problem.candidate
    known = {(b.digest, c.id): first.answer(b, c) for b in sides for c in first.problem.cases}
    task = Task(needs_rule, [RULE], known=known)
    assert task.search()
    assert not [bundle for bundle, _ in task.calls if bundle in sides]


def test_a_demonstration_is_scored_neither_on_itself_nor_on_its_near_duplicates():
    family = {case.id: f"f{int(case.id[1:]) // 3}" for case in numbered(60)}
    task = Task(needs_turns(2), family=family)
    best = task.search()
    bundle = task.search.board.bundle(best)
    scored = {family[case.id] for used, case in task.calls if used == bundle}
    assert scored
    assert scored.isdisjoint(family[case] for case in best.demonstrations)


def test_showing_the_only_failure_is_not_taken_for_a_repair():
    cases = numbered(12)
    task = Task(lambda bundle, case: case.id != "c1", cases=cases)
    assert task.search() is None


def test_private_cases_reach_neither_a_prompt_nor_the_reflection_model():
    task = Task(needs_rule, [RULE], private=frozenset(case.id for case in numbered(60)))
    assert task.search() is None
    assert task.requests == []
    assert not any(bundle.demonstrations for bundle, _ in task.calls)
    assert "optimize.use_imported" in task.summary


def test_a_critical_case_is_never_a_demonstration_and_must_pass():
    cases = numbered(60)
    cases[30] = structs.replace(cases[30], critical=True)
    task = Task(
        lambda bundle, case: RULE in bundle.prompt or not case.critical, [RULE], cases=cases
    )
    assert task.search().instructions == RULE
    assert "t30" not in str([bundle.demonstrations for bundle, _ in task.calls])


def test_a_limit_on_one_tag_is_part_of_the_goal():
    cases = numbered(60)
    cases[59] = structs.replace(cases[59], tags=("eu",))
    budget = Budget({"accuracy_drop": 0.1}, {"eu": {"accuracy_drop": 0.1}})
    task = Task(
        lambda b, case: RULE in b.prompt or not case.tags, [RULE], cases=cases, budget=budget
    )
    assert task.search().instructions == RULE


def test_an_accurate_prompt_that_costs_too_much_is_not_chosen():
    task = Task(needs_turns(2), price=1.0)
    assert task.search() is None
    assert "cost budget" in task.summary
    expensive = next(step for step in task.steps if step.move == "demonstrate")
    assert expensive.passed == expensive.tried > 0


def test_the_frontier_holds_the_cheapest_prompt_and_the_most_accurate():
    task = Task(needs_turns(4))
    task.search()
    assert [step.id for step in task.steps if step.frontier] == [0, task.steps[-1].id]


def test_repeated_sentences_are_cut_without_a_model():
    padded = PROMPT + " Please be very careful indeed." * 30
    task = Task(lambda *_: True, price=1.0, prompt=padded, budget=HALF_PRICE)
    assert task.search().instructions == f"{PROMPT} Please be very careful indeed."
    assert task.requests == []


LONG = "\n".join([PROMPT, "Mind the total.", *(f"Courtesy {n}: " + "kind " * 9 for n in range(12))])


def test_a_prompt_that_costs_too_much_is_shortened_by_reflection():
    task = Task(needs_rule, [RULE], price=1.0, prompt=LONG, budget=HALF_PRICE, may_delete=True)
    assert task.search().instructions == RULE


def test_a_cut_that_loses_a_needed_rule_is_not_kept():
    task = Task(needs_rule, [PROMPT], price=1.0, prompt=LONG, budget=HALF_PRICE, may_delete=True)
    best = task.search()
    assert "Mind the total." in best.instructions
    assert len(best.instructions) < len(LONG) / 2


def test_a_flat_search_stops_early_and_says_why():
    task = Task(never_learns, [f"{PROMPT} Try {n}." for n in range(99)])
    assert task.search() is None
    assert task.ending is Ending.FLAT
    assert len(task.steps) == 1 + PATIENCE
    assert task.search.board.calls < 400 / 3
    assert "most often on `total`" in task.summary


def test_a_refusal_is_rejected_without_a_call():
    task = Task(never_learns, ["I'm sorry, I can't help with that."])
    task.search()
    assert task.steps[2].rejected == "it is a refusal"
    assert all(bundle.prompt == PROMPT for bundle, _ in task.calls)
    assert "optimize.reflection" in task.summary


@pytest.mark.parametrize("error", [ProviderError("Bad key."), SpendCapReached("No money.")])
def test_a_failed_reflection_call_is_an_error_and_is_not_repeated(error):
    requests = []

    def fail(messages):
        requests.append(messages)
        raise error

    with pytest.raises(type(error)):
        Task(never_learns, reflect=fail).search()
    assert len(requests) == 1


@pytest.mark.parametrize("limit", [1, 7, 12, 20, 33])
def test_max_calls_holds_exactly_with_reflection_counted(limit):
    task = Task(never_learns, [f"{PROMPT} Try {n}." for n in range(99)], max_calls=limit)
    task.search()
    assert len(task.calls) + len(task.requests) == task.search.board.calls <= limit


def test_the_same_answers_lead_to_the_same_search():
    one, other = Task(needs_turns(4)), Task(needs_turns(4))
    assert one.search() == other.search()
    assert (one.calls, one.requests) == (other.calls, other.requests)


def test_a_search_prints_nothing(capfd):
    Task(needs_rule, [RULE]).search()
    assert capfd.readouterr() == ("", "")


def test_a_rare_failure_is_looked_for_since_the_gate_has_shown_that_there_is_one():
    task = Task(lambda bundle, case: RULE in bundle.prompt or int(case.id[1:]) < 50, [RULE])
    assert task.search().instructions == RULE


def test_a_fault_on_one_training_case_is_fixed_before_any_gate():
    def right(bundle, case):
        return "Mind the tax" in bundle.prompt if case.id == "c58" else needs_rule(bundle, case)

    assert "Mind the tax" in Task(right, [RULE, f"{RULE} Mind the tax."]).search().instructions


def test_a_fault_on_one_case_that_nothing_fixes_is_left_to_the_gate():
    def right(bundle, case):
        return case.id != "c58" and needs_rule(bundle, case)

    task = Task(right, [RULE, *(f"{RULE} Try {n}." for n in range(99))], cases=numbered(80))
    assert task.search().instructions == RULE
    assert task.ending is Ending.REACHED


def test_a_failure_that_a_second_call_does_not_repeat_is_not_repaired():
    def right(bundle, case):
        slips = case.id == "c58" and task.calls.count((bundle, case)) == 1
        return needs_rule(bundle, case) and not slips

    task = Task(right, [RULE])
    assert task.search().instructions == RULE
    assert (len(task.requests), task.search.score.deficit) == (1, 1)


def test_a_slip_does_not_cancel_a_fix():
    def right(bundle, case):
        taxed = "Mind the tax" in bundle.prompt
        if taxed and case.id == "c1" and task.calls.count((bundle, case)) == 1:
            return False
        return taxed if case.id == "c58" else needs_rule(bundle, case)

    task = Task(right, [RULE, f"{RULE} Mind the tax."])
    assert "Mind the tax" in task.search().instructions
    assert (task.ending, len(task.requests)) == (Ending.REACHED, 2)


def test_slips_that_fill_the_margin_are_a_fault():
    def right(bundle, case):
        slips = int(case.id[1:]) % 9 == 1 and task.calls.count((bundle, case)) == 1
        return needs_rule(bundle, case) and not (slips and bundle.prompt == RULE)

    task = Task(right, [RULE, f"{RULE} Take care."])
    best = task.search()
    assert best.instructions == f"{RULE} Take care."
    assert task.search.reusable(best)[1] == set()


def test_with_few_calls_a_prompt_is_offered_before_it_has_run_every_case():
    task = Task(needs_rule, [RULE], max_calls=60)
    assert task.search().instructions == RULE
    assert task.search.score.unrun


def test_after_a_failed_gate_only_a_prompt_that_is_better_on_all_cases_is_offered():
    def right(bundle, case):
        return "Mind the tax" in bundle.prompt if case.id == "c58" else needs_rule(bundle, case)

    task = Task(right, [*[RULE] * 9, f"{RULE} Mind the tax."], cases=numbered(80))
    assert task.search().instructions == RULE
    task.search.raise_aim()
    assert task.search.run() is Ending.REACHED
    assert "Mind the tax" in task.search.best().instructions


def test_no_near_duplicate_of_a_critical_case_is_shown_since_that_would_leave_it_unscored():
    cases = numbered(60)
    cases[0] = structs.replace(cases[0], critical=True)
    task = Task(needs_turns(2), cases=cases, family={f"c{n}": "vital" for n in range(20)})
    best = task.search()
    assert cases[0] in task.search.board.scorable(best, cases)


@pytest.mark.parametrize(
    "form",
    [
        "{}",
        "```\n{}\n```",
        "Here is a better one:\n\n```text\n{}\n```\nGood luck!",
        "[[ ## new_instruction ## ]]\n{}\n\n[[ ## completed ## ]]",
        '```json\n{{"reasoning": "Hm.", "new_instruction": "{}"}}\n```',
    ],
)
def test_a_rewrite_is_read_in_any_of_the_usual_forms(form):
    assert Task(needs_rule, reflect=lambda _: form.format(RULE)).search().instructions == RULE


@pytest.mark.parametrize("reply", ["", '{"total": 4}', '```json\n{"total": 4}\n```'])
def test_a_reply_that_answers_the_task_is_no_rewrite(reply):
    task = Task(never_learns, reflect=lambda _: reply)
    task.search()
    assert task.steps[2].rejected == "the reply held no instruction"


def test_a_rewrite_is_also_tried_without_demonstrations_that_stand_in_its_way():
    def right(bundle, case):
        return int(case.id[1:]) < 7 if bundle.demonstrations else needs_rule(bundle, case)

    task = Task(right, [RULE])
    best = task.search()
    assert (best.instructions, best.demonstrations) == (RULE, ())
    assert task.steps[-1].move == "bare"
