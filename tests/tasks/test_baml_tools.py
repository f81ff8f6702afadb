"""A BAML function that returns a union of classes is held to the rules of tools."""

import json

import pytest

from tests.tasks.helpers import missed
from tests.tasks.tool_classes import ASK, CLASSES, PAY, UNION


@pytest.fixture
def agent(project):
    def run(reply, result=UNION, names=("RequestApproval", "IssueRefund"), approved=True):
        ask, pay = names
        project.baml = CLASSES + project.baml.replace("-> Expense", f"-> {result}")
        after = {"tool": ask, "when": "this.approved"}
        rules = {"after": after, "assert": {"cap": "this.amount_cents <= 50000"}}
        project.migration.update(tools={pay: rules}, repeats=1, max_repeats=1)
        recorded = {ask: [{"args": {"order_id": "A17"}, "result": {"approved": approved}}]}
        calls = [{"name": pay, "args": {"amount_cents": 1250}} if approved else ask]
        project.cases = [
            {"input": "Refund A17, not B2", "tool_results": recorded, "expect": {"calls": calls}}
        ]
        project.server.models.update(old=json.dumps(reply), new=json.dumps(reply))
        return project.migrate()

    return run


@pytest.mark.parametrize(
    ("result", "reply"),
    [(UNION, PAY), (f"({UNION})[]", [PAY]), ("Step", {"thought": "Pay.", "action": PAY})],
)
def test_a_choice_counts_as_a_call_alone_in_a_list_or_in_a_field(agent, result, reply):
    assert agent(reply, result).candidate["accuracy"] == 1.0


def test_a_tool_may_go_by_its_literal_field(agent):
    assert agent(PAY, names=("request_approval", "issue_refund")).candidate["accuracy"] == 1.0


@pytest.mark.parametrize(
    ("reply", "names"),
    [
        (ASK, {"wrong_tool"}),
        (PAY | {"amount_cents": 125000}, {"IssueRefund.cap", "wrong_arguments"}),
        (PAY | {"order_id": "B2"}, {"approval_for_another"}),
        (PAY | {"order_id": "C3"}, {"approval_for_another", "invented_id"}),
    ],
)
def test_each_fault_has_the_name_that_it_has_in_a_chat(agent, reply, names):
    assert missed(agent(reply)) == names


def test_paying_after_a_recorded_denial_fails_the_gate(agent):
    ran = agent(PAY, approved=False)
    assert (ran.code, ran.check("unauthorized")["value"]) == (1, 1)


def test_forbid_without_any_tools_is_an_error_and_no_empty_requirement(project):
    project.cases[0]["forbid"] = ["IssueRefund"]
    ran = project.run("migrate")
    assert (ran.code, "`tools:`" in ran.text) == (2, True)
