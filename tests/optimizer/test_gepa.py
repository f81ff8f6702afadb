"""What GEPA adds once single moves gain nothing."""

import json
from functools import partial
from random import Random

import pytest

from noworse.core.errors import ProviderError
from noworse.core.verdicts import Budget
from noworse.optimizer.components import Components
from noworse.optimizer.gepa_adapter import evolve
from noworse.optimizer.instructions import added, loss
from noworse.optimizer.problem import Prompt
from noworse.optimizer.search import PromptSearch
from testkit.project import case
from tests.optimizer.scripted_models import TWO_RULES, forgetful, needs_both_rules, rewriting
from tests.optimizer.support import PROMPT, Task

ONE, OTHER = TWO_RULES


def needs_both(bundle, case):
    return TWO_RULES[int(case.id[1:]) % 2] in bundle.prompt


def one_rule_at_a_time(**problem):
    rewrites = [f"{PROMPT} {TWO_RULES[n % 2]} Try {n}." for n in range(99)]
    return Task(needs_both, rewrites, **problem)


def test_a_merge_joins_two_rewrites_that_each_fix_half():
    task = one_rule_at_a_time()
    best = task.search().instructions
    assert best.startswith(PROMPT) and ONE in best and OTHER in best
    assert task.steps[-1].move == "merge"


@pytest.mark.parametrize("stalled", [PromptSearch.step, partial(evolve, merge=False)])
def test_without_merges_they_are_never_joined(stalled):
    assert one_rule_at_a_time().search(stalled) is None


def stepping_stone():
    """The rule that fixes all is written only beside one that does worse than the first."""

    def right(bundle, case):
        needed = OTHER if case.id == "c6" else ONE
        return needed in bundle.prompt or "Check twice" in bundle.prompt

    def reflect(messages):
        request = messages[-1]["content"]
        rule = "Check twice." if OTHER in request else OTHER if ONE in request else ONE
        return json.dumps({"new_instruction": f"{PROMPT} {rule}"})

    return Task(right, reflect=reflect, budget=Budget({"accuracy_drop": 0.01}))


def test_a_prompt_that_is_worse_but_alone_in_passing_a_case_is_built_on():
    assert "Check twice" in stepping_stone().search(partial(evolve, merge=False)).instructions
    assert stepping_stone().search(PromptSearch.step) is None


def test_a_merge_is_checked_like_any_rewrite():
    task = one_rule_at_a_time(is_personal=lambda data: ONE in data and OTHER in data)
    assert task.search() is None
    assert "it adds personal data" in [step.rejected for step in task.steps if step.move == "merge"]
    assert not any(ONE in b.prompt and OTHER in b.prompt for b, _ in task.calls)


def test_a_failed_reflection_call_inside_gepa_is_an_error():
    def reflect(messages):
        if task.search.stalled:
            raise ProviderError("Bad key.")
        return PROMPT

    task = Task(needs_both, reflect=reflect)
    with pytest.raises(ProviderError):
        task.search()


@pytest.mark.parametrize("limit", range(20, 100, 7))
def test_max_calls_holds_inside_gepa(limit):
    task = one_rule_at_a_time(max_calls=limit)
    task.search()
    assert len(task.calls) + len(task.requests) == task.search.board.calls <= limit


LINES = ['{{ _.role("system") }}', "Be brief. Be kind!", "", "  - a list", "{% if x %}", "Say so."]
LINES += ["{% endif %}", "Be brief.", "返事は短く。", "{{ note }}"]


@pytest.mark.parametrize("seed", range(40))
def test_joined_components_keep_every_instruction_and_both_additions(seed):
    random, original = Random(seed), "\n".join(LINES)
    parts = Components(original)

    def adding(rule):
        place = random.randint(0, len(LINES))
        return "\n".join([*LINES[:place], rule, *LINES[place:]])

    root, one, other = (parts.of(Prompt(text)) for text in (original, *map(adding, TWO_RULES)))
    merged = parts.prompt({k: other[k] if one[k] == root[k] else one[k] for k in root})
    assert parts.prompt(root).instructions == original
    assert loss(original, merged.instructions) is None
    assert sorted(added(original, merged.instructions)) == sorted(TWO_RULES)


def test_a_baml_function_is_repaired_by_a_merge_and_a_rerun_is_free(project, server):
    project.cases = [case(number) for number in range(100, 160)]
    project.models["new"] = {"price": {"input": 0.2, "output": 0.4}}
    project.migration["optimize"] = {"reflection": "thinker"}
    server.models["new"] = needs_both_rules

    def reflect(asked):
        def write(rule):
            text = rewriting(str)(asked)["new_instruction"]
            plain = text.replace(f" {ONE}", "").replace(f" {OTHER}", "")
            return plain.replace("expense.", f"expense. {rule}")

        return forgetful(write)(asked)

    project.add_model("thinker", reflect)
    ran = project.migrate()
    assert ran.code == 0, ran.text
    assert "(merge)" in ran.text
    server.asked.clear()
    assert project.migrate().code == 0
    assert server.asked == []
