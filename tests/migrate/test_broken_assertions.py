"""An assertion that raises on every answer tests nothing."""

import sys

import pytest

from testkit.project import case

CODE = """
def lacks_a_package(result, case):
    import no_such_package

def raises_on_some(result, case):
    return 1 / (int(result["total"]) % 2) > 0
"""


def migrate(project, monkeypatch, function, times):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "broken_checks", raising=False)
    project.file("broken_checks.py", CODE)
    rule = {"assert": {"own": {"type": "python", "ref": f"broken_checks:{function}"}}}
    project.cases = [case(n, **(rule if n < times else {})) for n in range(80)]
    project.spec["trust"] = ["broken_checks"]
    return project.migrate()


def test_it_bars_a_pass_where_it_could_hide_a_drop_of_the_margin(project, monkeypatch):
    ran = migrate(project, monkeypatch, "lacks_a_package", 20)
    assert ran.code == 3
    assert "`own` raised an error on every answer" in " ".join(ran.candidate["reasons"])


@pytest.mark.parametrize(("function", "times"), [("lacks_a_package", 2), ("raises_on_some", 20)])
def test_a_few_cases_or_some_answers_that_raise_are_plain_failures(
    project, monkeypatch, function, times
):
    assert migrate(project, monkeypatch, function, times).code == 0
