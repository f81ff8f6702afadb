import re
import subprocess
import sys
from pathlib import Path

import pytest

import noworse
from noworse import InputError, Results, Verdict
from testkit.project import case, wrong_on

FIVE_POINTS = {"accuracy_drop": 0.05}


def results(wrong=0, cost=0.002, ms=800, cases=100):
    return Results([place >= wrong for place in range(cases)], cost, ms)


def failed(decision):
    return [(check.name, check.tag) for check in decision.checks if check.verdict is Verdict.FAIL]


def test_importing_the_package_and_its_plugin_loads_nothing_else():
    code = (
        "import sys, pytest; before = set(sys.modules); import noworse.pytest_plugin; "
        "print(*sorted(set(sys.modules) - before))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert loaded.split() == ["noworse", "noworse.pytest_plugin"]


def test_every_exported_name_exists_and_no_other():
    assert [getattr(noworse, name).__name__ for name in noworse.__all__] == noworse.__all__
    assert not hasattr(noworse, "migrat")


def test_made_up_results_are_judged_under_the_default_limits():
    assert noworse.judge(results(8), results(9), FIVE_POINTS).verdict is Verdict.PASS
    assert failed(noworse.judge(results(), results(cost=0.003), FIVE_POINTS)) == [
        ("cost_ratio", None)
    ]


def test_a_latency_can_be_given_for_each_case():
    slow_tail = results(ms=[5000] * 20 + [800] * 80)
    assert failed(noworse.judge(results(), slow_tail, FIVE_POINTS)) == [("p95_ratio", None)]


def test_an_unknown_cost_does_not_pass():
    assert noworse.judge(results(), results(cost=None), FIVE_POINTS).verdict is Verdict.INCONCLUSIVE


def test_made_up_cases_can_be_critical_or_tagged():
    assert noworse.judge(results(), results(1), FIVE_POINTS, critical=[0]).verdict is Verdict.FAIL
    budget = {"accuracy_drop": "20%", "tags": {"eu": {"accuracy_drop": 0.1}}}
    decision = noworse.judge(results(), results(8), budget, tags={"eu": range(10)})
    assert failed(decision) == [("accuracy_drop", "eu")]


def test_a_migration_lends_its_own_budget_and_no_model_is_called(project, server):
    project.migration["budget"] = {"accuracy_drop": 0.3, "cost_ratio": 2}
    project.write()
    assert noworse.judge(results(), results(15), "expense").verdict is Verdict.PASS
    assert noworse.judge(results(), results(45), "expense").verdict is Verdict.FAIL
    assert server.asked == []


@pytest.mark.parametrize(
    ("candidate", "budget", "extra", "named"),
    [
        (results(cases=99), FIVE_POINTS, {}, "`passed` has 99 entries"),
        (results(ms=[1, 2]), FIVE_POINTS, {}, "`ms` has 2 entries"),
        (results(cost=-1), FIVE_POINTS, {}, "`cost` must be finite"),
        (results(cost=float("nan")), FIVE_POINTS, {}, "`cost` must be finite"),
        (results(), {}, {}, "`accuracy_drop`"),
        (results(), {"accuracy_drop": 5}, {}, "write 0.05 or 5%"),
        (results(), {**FIVE_POINTS, "cost": 2}, {}, "`cost` is not valid"),
        (results(), FIVE_POINTS, {"critical": [100]}, "no case 100"),
    ],
)
def test_a_mistake_in_made_up_input_is_named(candidate, budget, extra, named):
    with pytest.raises(InputError, match=named):
        noworse.judge(results(), candidate, budget, **extra)


def test_a_migration_runs_in_silence_and_a_rerun_is_free(project, server, capsys):
    project.cases = [case(number) for number in range(80)]
    project.add_model("worse", wrong_on(lambda number: number % 2))
    project.migration["candidates"] = ["New", "worse"]
    spec = project.write()
    run = noworse.migrate("expense", spec=spec)
    [migration] = run.migrations
    verdicts = {each.name: each.decision.verdict for each in migration.candidates}
    assert verdicts == {"New": Verdict.PASS, "worse": Verdict.FAIL}
    assert (migration.recommended, run.exit_code) == ("New", 0)
    assert capsys.readouterr() == ("", "")

    paid = len(server.asked)
    [again] = noworse.migrate().migrations
    assert len(server.asked) == paid
    assert [c.decision for c in again.candidates] == [c.decision for c in migration.candidates]


def test_an_unknown_migration_is_an_input_error(project):
    project.write()
    with pytest.raises(InputError, match="Did you mean `expense`"):
        noworse.migrate("expenses")


def test_the_manuals_made_up_example_runs(capsys):
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    exec(re.search(r"```python\n(import noworse.*?)```", page, re.DOTALL)[1], {})
    assert "over the limit of 5.0 points" in capsys.readouterr().out
