"""A model that hangs on some cases has failed them. A provider that hangs on all has not."""

import itertools

import pytest

from testkit.project import case, number_in, right
from testkit.server import Say

FOREVER = 600


@pytest.fixture(autouse=True)
def impatient(project):
    project.migration.update(timeout=1, retries=0, concurrency=64)
    project.migration["budget"]["accuracy_drop"] = 0.05


def hanging(condition):
    return lambda asked: Say(right(asked), delay=FOREVER * condition(asked))


def test_a_candidate_that_always_hangs_on_a_fifth_of_the_cases_fails(project):
    project.cases = [case(number) for number in range(60)]
    project.server.models["new"] = hanging(lambda asked: number_in(asked) % 5 == 0)
    ran = project.migrate("--exhaustive")
    assert (ran.code, ran.candidate["halted"]) == (1, None)
    assert ran.candidate["accuracy"] == pytest.approx(0.8, abs=0.02)
    assert ran.candidate["outcomes"]["unfinished"]


def test_a_hang_is_stored_and_a_longer_timeout_asks_again(project):
    project.migration["repeats"] = 1
    project.server.models["new"] = hanging(lambda asked: number_in(asked) % 2 == 0)
    assert project.migrate("--exhaustive").code == 1
    project.server.models["new"] = right
    assert project.migrate("--exhaustive").code == 1
    project.migration["timeout"] = 60
    assert project.migrate("--exhaustive").candidate["accuracy"] == 1


def test_an_outage_that_lasts_counts_against_nobody(project):
    calls = itertools.count()
    project.server.models["new"] = hanging(lambda asked: next(calls) >= 20)
    ran = project.migrate()
    assert (ran.code, ran.candidate["accuracy"]) == (3, 1)
    assert "No reply within 1 s" in ran.candidate["reasons"][0]


@pytest.mark.parametrize("lost", [lambda n: 20 <= n < 28, lambda n: n > 4 and n % 3 == 0])
def test_time_outs_that_pass_or_strike_any_case_count_against_nobody(project, lost):
    calls = itertools.count()
    project.migration["repeats"] = 1
    project.server.models["new"] = hanging(lambda asked: lost(next(calls)))
    ran = project.migrate("--exhaustive")
    assert (ran.candidate["accuracy"], ran.candidate["outcomes"].get("unfinished")) == (1, None)
