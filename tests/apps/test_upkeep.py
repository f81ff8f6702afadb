"""All that works on a chat workflow works on an app: pins, guards, review and reports."""

import json
import subprocess
import sys

import pytest

from testkit.apps import shop_in
from testkit.project import noworse, right, wrong, wrong_on
from testkit.server import Say, error
from tests.apps.agents import AGENT, SHOP, calling
from tests.review.helpers import directions, harvest, reviewing, saved, unlabelled

CHAIN = """
    import json, llm
    def extract(note):
        llm.ask(note, model="router", system="Pick a team. Be brief.")
        llm.ask(note, system=f"Check note {len(note)} for fraud.")
        return json.loads(llm.ask(note))
"""


def test_pinned_results_stand_in_for_a_retired_incumbent_until_the_app_changes(app):
    assert app.run("pin").code == 0
    app.server.models["old"] = error(404, "The model old does not exist")
    app.server.asked.clear()
    assert app.migrate("--fresh").code == 0
    assert not app.server.calls("old")
    app.file("app.py", (app.root / "app.py").read_text() + "LIMIT = 3\n")
    assert app.run("check", "--json").findings("pin_stale")


def test_a_guard_fails_a_model_that_breaks_one_tag(app):
    app.cases = [
        app.cases[0] | unlabelled(n) | {"expect": {"merchant": f"Shop {n}"}} for n in range(200)
    ]
    for case in app.cases[:20]:
        case["tags"] = ["travel"]
    app.server.models["new"] = wrong_on(lambda number: number < 20)
    ran = app.migrate()
    assert ran.code == 1 and "travel" in " ".join(ran.candidate["reasons"])


def test_a_field_that_no_label_covers_is_compared_and_match_holds(app):
    for case in app.cases:
        del case["expect"]["total"]
    app.server.models["new"] = lambda a: {"merchant": f"Shop {shop_in(a)}", "total": shop_in(a)}
    ran = app.migrate()
    assert ran.code == 3 and "total" in " ".join(ran.candidate["reasons"])
    app.migration["match"] = {"total": 0.5}
    assert app.migrate().code == 0


@pytest.mark.parametrize("function", ["def extract(note: str)", "def extract(**given)"])
def test_a_bare_result_is_read_by_expect_and_assertions_from_a_table(app, function):
    app.code(f"""
        import json, llm
        {function}:
            return json.loads(llm.ask(str(locals())))["merchant"]
    """)
    rows = "".join(f"Paid at Shop {number},Shop {number}\n" for number in range(20))
    app.file("cases.csv", f"input.note,expect\n{rows}")
    app.migration.update({"corpus": "cases.csv", "assert": {"named": "this in note"}})
    assert app.migrate().code == 0
    app.add_model("bad", wrong)
    assert app.migrate("--candidate", "openai/bad").code == 1


def test_a_harvest_and_a_review_label_the_cases(app):
    app.cases = [unlabelled(number) for number in range(20)]
    app.server.models["new"] = wrong_on(lambda number: number < 8)
    assert directions(harvest(app)).keys() == {f"c{number}" for number in range(8)}
    with reviewing() as visitor:
        visitor.reject_all_with("Nowhere")
    assert saved(app)["c3"]["expect"] == {"merchant": "Shop 3", "total": 3.5}
    assert noworse("migrate").code == 1


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize(
    ("new", "word", "label"),
    [
        (calling("approve", "refund"), "refund", {"forbid": ["refund"]}),
        (calling("approve", shop="S-77"), "S-77", {}),
    ],
)
def test_a_review_shows_the_tool_calls_and_can_rule_on_them(app, labelled, new, word, label):
    app.code(AGENT)
    app.code(SHOP, "shop.py")
    app.cases = app.cases if labelled else [unlabelled(number) for number in range(20)]
    app.migration["budget"]["cost_ratio"] = 10
    app.server.models.update(old=calling("approve"), new=new)
    app.migrate() if labelled else harvest(app)
    with reviewing() as visitor:
        visitor.reject_all_with(word)
    case = saved(app)["c5"]
    assert case["expect"]["calls"] == [{"name": "approve", "args": {"shop_id": "5"}}]
    assert case["expect"]["total"] == 5.5 and label.items() <= case.items()
    assert noworse("migrate").code == 1


def test_reports_show_each_step_with_its_model_and_its_cost(app):
    app.code(CHAIN)
    app.add_model("router", Say("a", usage=(1000, 0)), (10, 50))
    app.server.models["new"] = lambda a: Say("", "refusal") if "fraud" in a.text else right(a)
    steps = {step["name"]: step for step in app.migrate().candidate["steps"]}
    assert list(steps) == ["Pick a team", "Check note # for fraud", "Extract the expense"]
    assert (steps["Pick a team"]["other_model"], steps["Pick a team"]["calls"]) == ("router", 1)
    assert steps["Pick a team"]["cost"] == pytest.approx(0.01)
    assert steps["Check note # for fraud"]["unusable"] >= 20
    assert "Pick a team" in noworse("report").text
    [page] = (app.root / ".noworse/reports").glob("*.html")
    assert "Pick a team" in page.read_text()


def test_the_report_has_the_trace_of_a_broken_case(app):
    app.code(AGENT)
    app.code(SHOP, "shop.py")
    app.cases[0]["forbid"] = ["refund"]
    app.server.models.update(old=calling("approve"), new=calling("approve", "refund"))
    app.migrate()
    [page] = (app.root / ".noworse/reports").glob("*.html")
    assert json.dumps({"approved": True}, separators=(",", ":"))[1:] in page.read_text().replace(
        " ", ""
    )


@pytest.mark.parametrize(("reply", "code"), [(right, 0), (wrong, 1)])
def test_the_pytest_plugin_gates_it(app, reply, code):
    app.server.models["new"] = reply
    app.write()
    command = [sys.executable, "-m", "pytest", "-p", "no:langsmith_plugin", "--noworse"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == code, ran.stdout
