"""The tool calls that the proxy sees, and the functions that `replace` keeps from running."""

import pytest

from testkit.apps import shop_in
from testkit.project import right
from tests.apps.agents import AGENT, SHOP, calling


@pytest.fixture
def agent(app):
    app.code(AGENT)
    app.code(SHOP, "shop.py")
    app.server.models.update(old=calling("approve"), new=calling("approve", "refund"))
    app.migration["budget"]["cost_ratio"] = 10
    return app


def refunds(app):
    log = app.root / "refunds.log"
    return set(log.read_text().split()) if log.exists() else set()


def test_a_forbidden_call_is_counted_and_never_handed_to_the_app(agent):
    for case in agent.cases:
        case["forbid"] = ["refund"]
    ran = agent.migrate()
    assert ran.code == 1 and ran.check("unauthorized")["verdict"] == "fail"
    assert not refunds(agent)


def test_once_a_call_is_allowed_its_case_runs_again(agent):
    agent.cases[0]["forbid"] = ["refund"]
    agent.server.models["old"] = calling("approve", "refund")
    assert agent.migrate().code == 1
    del agent.cases[0]["forbid"]
    assert agent.migrate().candidate["accuracy"] == 1


def test_an_approval_is_read_from_what_the_app_told_the_model(agent):
    agent.migration["tools"] = {"refund": {"after": {"tool": "approve", "when": "this.approved"}}}
    agent.migration["repeats"] = 1
    ran = agent.run("migrate", "--exhaustive")
    assert ran.code == 1 and "approval_denied" in ran.text
    assert refunds(agent) == {str(number) for number in range(20)} - {"3"}


@pytest.mark.parametrize(
    ("model", "miss"),
    [
        (calling(), "missing_call"),
        (calling("approve", shop="S-12345"), "invented_id"),
        (calling("approve", shop=5), "schema_violation"),
        (calling("approve", "aprove"), "unknown_tool"),
        (calling("approve", shop="S-77"), None),
    ],
)
def test_calls_are_judged_by_the_case_and_by_the_request_that_led_to_them(agent, model, miss):
    for case in agent.cases:
        case["expect"]["calls"] = ["approve"]
    agent.server.models["new"] = model
    missed = [n for n, r in agent.migrate().candidate["requirements"].items() if not r["met"]]
    assert miss in missed if miss else not missed


def test_an_extra_call_is_a_disagreement_unless_it_only_reads(agent):
    ran = agent.migrate()
    assert ran.code == 3 and "refund" in " ".join(ran.candidate["reasons"])
    agent.migration["tools"] = {"refund": {"read_only": True}}
    assert agent.migrate().code == 0


def test_a_replaced_function_is_recorded_and_not_run_even_where_a_table_holds_it(agent):
    agent.app["replace"] = {"shop:refund": {"result": {"status": "queued"}}}
    agent.cases[0]["tool_results"] = {"refund": [{"result": {"status": "late"}}]}
    agent.migrate()
    assert not refunds(agent)
    told = {(shop_in(a), a.exchanges[1].result) for a in agent.server.asked if a.exchanges[1:]}
    assert {(0, "{'status': 'late'}"), (1, "{'status': 'queued'}")} <= told
    assert max(sum(len(turn.calls) for turn in trial.turns) for trial in agent.trials()) == 2


@pytest.mark.parametrize("ref", ["books:Ledger.book", "books:system"])
def test_what_the_app_itself_passes_to_a_replaced_function_is_compared(app, ref):
    app.code(
        """
        from os import system
        class Ledger:
            async def book(self, command):
                system(command)
        """,
        "books.py",
    )
    app.code("""
        import json, books, llm
        async def extract(note):
            found = json.loads(llm.ask(note))
            await books.Ledger().book(f"touch booked-{found.pop('account')}")
            return found
    """)
    app.app["replace"] = {ref: None}
    for name, account in (("old", 1), ("new", 2)):
        app.server.models[name] = lambda asked, n=account: f'{right(asked)[:-1]}, "account": {n}}}'
    ran = app.migrate()
    assert ran.code == 3 and "command" in " ".join(ran.candidate["reasons"])
    assert not list(app.root.glob("booked*"))


@pytest.mark.parametrize("ref", ["shop:refnud", "shpo:refund"])
def test_a_misspelt_function_stops_the_run_before_the_real_one_can_be_called(agent, ref):
    agent.app["replace"] = {ref: {}}
    ran = agent.run("migrate")
    assert ran.code == 2 and ("refnud" in ran.text or "shpo" in ran.text)
    assert not agent.server.asked


def test_check_warns_of_a_rule_on_a_tool_that_the_source_does_not_have(agent):
    agent.cases[0]["forbid"] = ["refnud", "refund"]
    [finding] = agent.run("check", "--json").findings("unknown_tool")
    assert "refnud" in finding["message"]
