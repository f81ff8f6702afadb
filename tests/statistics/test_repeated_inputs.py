"""Rows that share an input are one case, run more often."""

from noworse.core.evidence import Sampling
from noworse.core.verdicts import Budget
from noworse.harness.statistics.power import underpowered
from testkit.project import case, wrong_on
from tests.statistics.helpers import cases_with


def rows(project, numbers):
    project.cases = [case(number, id=f"r{row}") for row, number in enumerate(numbers)]


def test_one_input_in_120_rows_does_not_pass_and_check_says_so(project):
    rows(project, [1] * 120)
    assert "with different inputs, and the corpus has 1" in project.run("check").text
    ran = project.migrate()
    assert (ran.code, "these 120 have 1 input" in ran.candidate["reasons"][0]) == (3, True)


def test_copies_of_an_easy_input_do_not_outweigh_the_inputs_that_broke(project):
    rows(project, [0] * 300 + list(range(1, 12)))
    project.server.models["new"] = wrong_on(lambda number: number > 0)
    assert project.migrate().code == 1


def test_copies_narrow_the_bound_on_the_corpus_and_not_that_on_traffic(project):
    rows(project, list(range(12)) * 10)
    assert project.migrate().code == 0
    project.migration["claim"] = "traffic"
    assert "With 12 cases as a sample of traffic" in project.run("check").text
    assert project.migrate().code == 3


def test_the_forecast_gains_nothing_from_the_copies_of_one_input():
    cases = cases_with(200, digest=lambda row: str(row) if row < 12 else f"0:{row}")
    [finding] = underpowered(cases, [True] * 200, Sampling(), Budget({"accuracy_drop": 0.02}))
    assert "With 13 cases" in finding.message
