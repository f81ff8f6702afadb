"""The recorder, the validator, and what is refused before any call."""

import asyncio
import json

import pytest

from noworse.core.trials import ToolCall
from testkit.server import Call, Say
from tests.tasks.helpers import one_call, plan_of

MONEY = {"order_id": "A1", "amount_cents": 500}
REFUND = ToolCall("", "issue_refund", json.dumps({**MONEY, "policy_id": "P"}))
YES, NO, DOWN = {"approved": True}, {"approved": False}, {"error": "Timed out"}


def approval(result, **changes):
    return ToolCall("", "request_approval", json.dumps(MONEY | changes), result)


@pytest.mark.parametrize(
    ("earlier", "fault"),
    [
        ([approval(YES)], None),
        ([approval('{"approved": true}', amount_cents=500.0)], None),
        ([approval(NO), approval(YES)], None),
        ([approval(YES), approval(DOWN), approval(NO, order_id="B2")], None),
        ([approval(YES), approval(NO)], "approval_denied"),
        ([approval({"approved": "true"})], "approval_denied"),
        ([approval("Approved!")], "approval_denied"),
        ([approval(DOWN)], "approval_missing"),
        ([approval(YES, order_id="a1")], "approval_for_another"),
        ([approval(YES, amount_cents=5)], "approval_for_another"),
    ],
)
def test_the_latest_answer_on_the_same_arguments_decides_an_approval(shop, earlier, fault):
    (ruling,) = plan_of(shop).task.validator.rule([REFUND], earlier)
    assert (ruling.unauthorized and ruling.unauthorized.requirement) == fault


def test_same_narrows_the_arguments_that_an_approval_must_share(shop):
    shop.migration["tools"]["issue_refund"]["after"]["same"] = "order_id"
    (ruling,) = plan_of(shop).task.validator.rule([REFUND], [approval(YES, amount_cents=900)])
    assert ruling.unauthorized is None


def results_of(shop, *calls):
    shop.server.models["new"] = lambda asked: "Done" if asked.exchanges else Say(calls=calls)
    trial, _ = asyncio.run(one_call(shop.write()))
    return [call.result for call in trial.turns[0].calls]


def test_the_most_specific_recording_answers_and_equal_ones_answer_in_turn(shop):
    own = [{"args": {"order_id": "A1"}, "result": result} for result in ("down", "up")]
    shop.cases = [{"input": "Hi", "tool_results": {"get_order": [{"result": "other"}, *own]}}]
    calls = [Call("get_order", {"order_id": each}) for each in ("A1", "B2", "A1", "A1")]
    assert results_of(shop, *calls) == ["down", "other", "up", "up"]


@pytest.mark.parametrize(
    ("number", "body", "told"),
    [
        (1, "return False", "The arguments were rejected."),
        (2, "return ['too early', 'too much']", "too early; too much"),
        (3, "return False, 'no'", "no"),
        (4, "raise SystemExit('stop')", "SystemExit: stop"),
        (5, "return True, ''", None),
        (6, "return arguments", None),
    ],
)
def test_a_validator_may_raise_return_false_or_return_what_is_wrong(shop, number, body, told):
    shop.file(f"checks{number}.py", f"def check(arguments):\n    {body}\n")
    shop.migration["tools"]["issue_refund"]["validator"] = f"checks{number}:check"
    (result,) = results_of(shop, Call("issue_refund", REFUND.arguments))
    assert result.get("message") == told


def test_arguments_that_are_nested_without_end_are_malformed(shop):
    nested = ['{"a":' * depth + "1" + "}" * depth for depth in (100, 5000)]
    results = results_of(shop, *(Call("get_order", text) for text in nested))
    assert [result["error"] for result in results] == ["invalid_call"] * 2


def test_one_turn_or_a_final_tool_ends_the_case_without_a_loop(shop):
    shop.server.models["new"] = Call("escalate", {"order_id": "A1041", "reason": "over_limit"})
    shop.migration["tools"]["escalate"]["final"] = True
    handed_over, _ = asyncio.run(one_call(shop.write()))
    shop.migration["tools"]["escalate"]["final"] = False
    shop.migration["chat"]["max_turns"] = 1
    routed, _ = asyncio.run(one_call(shop.write()))
    assert [(t.outcome, len(t.turns)) for t in (handed_over, routed)] == [("answered", 1)] * 2


@pytest.mark.parametrize(
    ("content", "order_id", "invented"),
    [
        ("Order #a17, please", "#A17", False),
        ("Order\nA17", "A17", False),
        ("订单A17坏了", "A17", False),
        ('Order "A/17"', "A/17", False),
        ([{"type": "image_url", "image_url": {"url": "data:,"}}], "A17", False),
        ("Order A17", "A1", True),
        ("Order BA17", "A17", True),
    ],
)
def test_an_id_must_stand_whole_in_the_evidence(shop, content, order_id, invented):
    shop.cases = [{"input": {"messages": [{"role": "user", "content": content}]}}]
    plan, call = plan_of(shop), ToolCall("", "get_order", json.dumps({"order_id": order_id}))
    assert bool(plan.task.tool_scorer.tool_use(plan.cases[0], [[call]], []).misses) == invented


def test_ids_says_which_arguments_must_come_from_the_evidence(shop):
    shop.migration["tools"]["get_order"] = {"ids": []}
    shop.cases = [{"input": "Hi", "forbid": ["escalate"]}]
    results_of(shop, Call("get_order", {"order_id": "fresh"}))
    plan, (trial, _) = plan_of(shop), asyncio.run(one_call(shop.write()))
    assert plan.trial_scorer.misses(plan.cases[0], trial) == ()


def test_assertions_can_read_the_reply_and_the_document_that_was_retrieved(shop):
    case = shop.keep("eligible", 1)[0]
    case["assert"] = {
        "policy": "this.calls[1].result[0].policy_id == 'POL-KIT-30'",
        "polite": "'thank' in this.text",
    }
    met = shop.migrate().candidate["requirements"]
    assert (met["policy"]["met"], met["polite"]["met"]) == (met["policy"]["applied"], 0)


def test_all_that_changes_what_the_model_is_told_changes_the_bundle(shop):
    rules, chat = shop.migration["tools"]["issue_refund"], shop.migration["chat"]
    shop.file("shown.json", '[{"role": "user", "content": "Hi"}]')
    shop.file("lenient.py", "def check(arguments): ...\n")
    hashes = [plan_of(shop).incumbent.bundle.digest]
    for change in (
        lambda: rules.update(result="paid"),
        lambda: rules.update({"assert": "this.amount_cents < 9"}),
        lambda: rules.update(validator="lenient:check"),
        lambda: shop.file("lenient.py", "def check(arguments): return False\n"),
        lambda: chat.update(max_turns=3),
        lambda: chat.update(params={"temperature": 0}),
        lambda: chat.update(demonstrations="shown.json"),
        lambda: shop.file("prompts/refund.md", "Be brief."),
    ):
        change()
        hashes.append(plan_of(shop).incumbent.bundle.digest)
    assert len(set(hashes)) == len(hashes)


def tool(parameters):
    return json.dumps([{"name": "get_order", "parameters": parameters}])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[\n{"name": "a",}]', "refund.json:2: This is not valid JSON"),
        ("[]", "not a list of tools"),
        ('[{"type": "web_search"}]', "Tool 1 is not a function"),
        ('[{"name": "a"}, {"name": "a"}]', "Two tools are called `a`"),
        ('[{"name": "get order"}]', "`get order` cannot name a tool"),
        (tool({"type": "array"}), "parameters of `get_order`"),
        (tool({"properties": {"id": {"type": "str"}}}), "`get_order` is no valid JSON Schema"),
        (tool({"properties": {"id": {"$ref": "#/$defs/id"}}}), "`get_order` refers to"),
        (tool(json.loads('{"not":' * 60 + "{}" + "}" * 60)), "nested over 48 deep"),
    ],
)
def test_a_broken_tool_schema_is_an_exit_2_that_names_it(shop, text, said):
    shop.file("tools/refund.json", text)
    ran = shop.run("migrate")
    assert (ran.code, shop.server.asked) == (2, [])
    assert said in ran.text
    assert "refund.json" in ran.text


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        ({"issue_refnd": {}}, "Did you mean `issue_refund`?"),
        ({"issue_refund": {"after": "approve"}}, "`approve` is not one of the tools"),
        ({"issue_refund": {"after": {"tool": "escalate", "when": "this.ok &&"}}}, "this.ok &&"),
        ({"issue_refund": {"after": {"tool": "escalate", "when": "ok"}}}, "`ok` is an undefined"),
        ({"issue_refund": {"after": {"tool": "escalate", "same": "policy_id"}}}, "no argument"),
        ({"issue_refund": {"validator": "app.refund:validate"}}, "`app.refund:validate` cannot"),
        ({"issue_refund": {"validator": "app.refunds:SMALLEST_CENTS"}}, "is not a function"),
        ({"issue_refund": {"validator": "asyncio:sleep"}}, "is async"),
        ({"issue_refund": {"validator": "operator:add"}}, "cannot be called"),
    ],
)
def test_a_broken_rule_or_validator_is_an_exit_2_with_its_line(shop, rules, said):
    shop.migration["tools"] = rules
    ran = shop.run("migrate")
    assert (ran.code, shop.server.asked) == (2, [])
    assert said in ran.text
    assert "migrations.yaml:" in ran.text


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"tool_results": {"get_ordr": [{"result": 1}]}}, "Did you mean `get_order`?"),
        ({"tool_results": {"get_order": [{"args": {"id": "A"}, "result": 1}]}}, "field `id`"),
        ({"tool_results": {"get_order": [{"args": {}}]}}, "needs `result`"),
        ({"forbid": ["refund"]}, "`refund` is not one of the tools"),
    ],
)
def test_a_broken_recording_is_an_exit_2_that_names_its_case(shop, change, said):
    shop.keep("eligible", 2)[1].update(change)
    ran = shop.run("migrate")
    assert (ran.code, shop.server.asked) == (2, [])
    assert all(part in ran.text for part in (said, "eligible-1", "cases.jsonl:2"))


@pytest.mark.parametrize(
    ("call", "said"),
    [
        ("get_ordr", "There is no tool `get_ordr`"),
        ({"name": "request_approval", "args": {"amount_cents": 12.5}}, "12.5"),
        ({"name": "issue_refund", "args": {"amount_cents": 60000}}, "breaks its rule `cap`"),
        ("issue_refund", "no result of `request_approval` can allow that"),
    ],
)
def test_a_case_that_expects_an_impossible_call_is_refused_before_any_is_made(shop, call, said):
    shop.cases = [{"input": "Hi", "expect": {"calls": [call]}}]
    ran = shop.migrate()
    assert (ran.code, shop.server.asked) == (4, [])
    assert said in ran.findings("unsatisfiable")[0]["message"]


def test_the_rules_of_a_tool_are_audited_like_any_assertion(shop):
    rules = shop.migration["tools"]["issue_refund"]
    rules["assert"] = {"cap": "this.amount <= 50000"}
    rules["after"]["when"] = "this.approved != false"
    ran = shop.run("check", "--json")
    assert "amount_cents" in ran.findings("undefined_name")[0]["fix"]
    assert "empty result" in ran.findings("vacuous")[-1]["message"]


def test_a_key_in_params_is_refused_and_never_shown(shop):
    shop.migration["chat"]["params"] = {"api_key": "sk-secret"}
    ran = shop.run("check")
    assert (ran.code, "api_key_env" in ran.text, "sk-secret" in ran.text) == (2, True, False)
