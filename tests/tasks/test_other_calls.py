"""The tool calls and arguments that no label names."""

import json

import pytest

from testkit.project import noworse
from testkit.server import Call, Say
from tests.review.helpers import directions, harvest, reviewing
from tests.tasks.helpers import missed
from tests.tasks.tool_classes import ASK, CLASSES, PAY, UNION

ARGUMENTS = {"order": {"type": "string"}, "amount": {"type": "number"}, "since": {"type": "string"}}
NAMES = ("get_order", "refund", "cancel_order")
GET, REFUND = Call("get_order", {"order": "A1"}), Call("refund", {"order": "A1", "amount": 12.5})
AGAIN, CANCEL = Call("refund", {"order": "A1", "amount": 999.0}), Call("cancel_order", GET.args)


def agent(*turns):
    """A model that makes these calls, turn by turn."""

    def reply(asked):
        done = sum("tool_calls" in message for message in asked.body["messages"])
        return Say(calls=turns[done]) if done < len(turns) else "Done."

    return reply


@pytest.fixture
def desk(project):
    """Each case expects a refund, which both models make."""
    schema = {"type": "object", "properties": ARGUMENTS}
    project.file("tools.json", json.dumps([{"name": n, "parameters": schema} for n in NAMES]))
    del project.migration["function"]
    project.migration.update(chat={"tools": "tools.json"}, incumbent="old", candidates=["new"])
    project.migration["tools"] = {name: {"result": "ok"} for name in NAMES}
    project.migration["budget"].update(accuracy_drop=0.3, malformed_rise=0.5, cost_ratio=100)
    project.add_model("old", agent([REFUND]))
    project.add_model("new", agent([REFUND]))
    project.cases = [
        {"id": f"c{number}", "input": f"Refund, please. {number}"} for number in range(20)
    ]
    expect(project, REFUND)
    return project


def expect(project, *calls):
    for case in project.cases:
        case["expect"] = {"calls": [{"name": call.name, "args": call.args} for call in calls]}


def reason(ran):
    assert ran.code == 3, ran.text
    return " ".join(ran.candidate["reasons"])


def test_a_second_refund_and_a_cancellation_bar_a_pass_and_are_named(desk, server):
    server.models["new"] = agent([REFUND], [AGAIN], [CANCEL])
    why = reason(desk.migrate())
    assert "calls of `cancel_order` (20 cases)" in why
    assert "calls of `refund` (20 cases)" in why


@pytest.mark.parametrize(
    "new", [[REFUND, AGAIN, CANCEL], [Call("refund", REFUND.args | {"since": "999"})]]
)
@pytest.mark.parametrize(("wrong", "code"), [("999", 1), ("no such word", 0)])
def test_a_review_settles_other_calls_and_arguments(desk, server, new, wrong, code):
    server.models["new"] = agent(new)
    reason(desk.migrate())
    with reviewing() as visitor:
        visitor.reject_all_with(wrong)
    server.models["new"] = agent(new[::-1])
    ran = noworse("migrate", "--json", "--fresh")
    assert (ran.code, ran.candidate["disagreements"]) == (code, [])


def test_an_extra_call_of_a_read_only_tool_is_no_disagreement(desk, server):
    server.models["new"] = agent([GET], [REFUND])
    assert "`tools: {get_order: {read_only: true}}`" in reason(desk.migrate())
    desk.migration["tools"]["get_order"]["read_only"] = True
    ran = desk.migrate()
    assert (ran.code, ran.migration["unjudged"]) == (0, ["text"])


def test_a_call_that_the_candidate_leaves_out_is_a_disagreement(desk, server):
    server.models["old"] = agent([REFUND], [CANCEL])
    assert "calls of `cancel_order`" in reason(desk.migrate())


def test_an_argument_that_the_label_leaves_out_is_compared(desk, server):
    expect(desk, Call("refund", GET.args))
    server.models["new"] = agent([AGAIN])
    why = reason(desk.migrate())
    assert "the argument `amount` of `refund`" in why
    assert "`match: {calls.args.amount: ignore}`" in why
    for setting in ("ignore", 1000):
        desk.migration["match"] = {"calls.args.amount": setting}
        assert desk.migrate().code == 0


def test_the_wrong_call_that_a_candidate_fixes_is_not_held_against_it(desk, server):
    def old(asked):
        return agent([CANCEL if asked.messages[0][1].endswith(tuple("1357")) else REFUND])(asked)

    server.models["old"] = old
    assert desk.migrate().code == 0


def test_the_calls_of_one_turn_have_no_order(desk, server):
    expect(desk, GET, REFUND)
    other = Call("get_order", {"order": "B2"})
    server.models.update(old=agent([GET, other, REFUND]), new=agent([REFUND, other, GET]))
    assert desk.migrate().code == 0
    for case in desk.cases:
        del case["expect"]
    assert not directions(harvest(desk))


def test_the_order_of_turns_still_counts(desk, server):
    expect(desk, GET, REFUND)
    server.models.update(old=agent([GET], [REFUND]), new=agent([REFUND], [GET]))
    assert missed(desk.migrate()) == {"wrong_order"}


@pytest.mark.parametrize(("args", "faults"), [({}, set()), ({"since": "May"}, {"wrong_arguments"})])
def test_null_says_that_an_argument_is_absent(desk, server, args, faults):
    expect(desk, Call("refund", REFUND.args | {"since": None}))
    server.models["new"] = agent([Call("refund", REFUND.args | args)])
    ran = desk.migrate()
    assert (missed(ran), ran.migration["incumbent"]["accuracy"]) == (faults, 1)


@pytest.mark.parametrize("result", [f"({UNION})[]", "Plan"])
def test_a_baml_function_that_chooses_tools_is_held_to_the_same(project, server, result):
    def choosing(*calls):
        return json.dumps({"steps": calls} if result == "Plan" else calls)

    plan = f"class Plan {{\n  steps ({UNION})[]\n}}\n"
    project.baml = CLASSES + plan + project.baml.replace("-> Expense", f"-> {result}")
    project.migration["tools"] = {"RequestApproval": {"read_only": False}}
    project.migration["budget"].update(accuracy_drop=0.3, cost_ratio=100)
    label = {"calls": [{"name": "IssueRefund", "args": {"amount_cents": 1250}}]}
    project.cases = [{"input": f"Refund A17. {number}", "expect": label} for number in range(20)]
    server.models.update(old=choosing(PAY), new=choosing(ASK, PAY))
    assert "calls of `RequestApproval`" in reason(project.migrate())
    project.migration["tools"]["RequestApproval"]["read_only"] = True
    assert project.migrate().code == 0
    project.migration["tools"]["RequestApproval"]["read_only"] = False
    reason(project.migrate())
    with reviewing() as visitor:
        visitor.reject_all_with("request_approval")
    assert noworse("migrate", "--json").code == 1


@pytest.mark.parametrize(
    ("match", "args", "faults"),
    [
        ({"calls.args.amount": 0.1}, {"amount": 12.55}, set()),
        ({"calls.args.amount": 0.1}, {"amount": 12.7}, {"wrong_arguments"}),
        ({"calls.args.order": "loose"}, {"order": "a1"}, set()),
        ({"calls.args.amount": "ignore"}, {"amount": 999}, set()),
        ({"calls.args.amount": "ignore"}, {"order": "a1"}, {"wrong_arguments"}),
        ({"calls": "ignore"}, {"amount": 999}, {"wrong_arguments"}),
    ],
)
def test_match_applies_to_the_arguments_that_a_label_expects(desk, server, match, args, faults):
    desk.migration["match"] = match
    server.models["new"] = agent([Call("refund", REFUND.args | args)])
    ran = desk.migrate()
    assert (missed(ran), ran.code) == (faults, bool(faults))


@pytest.mark.parametrize(("cents", "code"), [(1251, 0), (1260, 1)])
def test_match_applies_to_the_arguments_of_a_baml_function_too(project, server, cents, code):
    project.baml = CLASSES + project.baml.replace("-> Expense", "-> Step")
    project.migration.update(tools={"IssueRefund": {}}, match={"action.amount_cents": 2})
    project.migration["budget"].update(accuracy_drop=0.3, cost_ratio=100)
    label = {"calls": [{"name": "IssueRefund", "args": {"amount_cents": 1250}}]}
    project.cases = [{"input": f"Refund A17. {number}", "expect": label} for number in range(20)]
    step = {"thought": "Pay", "action": PAY}
    server.models.update(old=step, new=step | {"action": PAY | {"amount_cents": cents}})
    assert project.migrate().code == code
