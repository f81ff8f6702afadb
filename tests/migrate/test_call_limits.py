"""Assertions on a call's cost, which the incumbent may miss too."""

import pytest

from testkit.project import case, number_in, right, wrong
from testkit.server import Say

LIMIT = {"cheap": "_.cost_usd <= 0.001"}


def model(costly=lambda _: False, mistaken=lambda _: False):
    def reply(asked):
        number = number_in(asked)
        answer = (wrong if mistaken(number) else right)(asked)
        return Say(answer, usage=(10, 1000 if costly(number) else 10))

    return reply


def migrate(project, old, new, critical=(), size=60):
    project.cases = [case(n, critical=n in critical, **{"assert": LIMIT}) for n in range(size)]
    project.server.models |= {"old": old, "new": new}
    project.migration["budget"] = {"accuracy_drop": 0.05, "cost_ratio": 1000, "p95_ratio": 1000}
    return project.migrate("--no-optimize")


def odd(number):
    return number % 2


def tenth(number):
    return number % 10 == 0


@pytest.mark.parametrize("size", [60, 600])
def test_the_incumbents_costly_calls_do_not_make_up_for_wrong_answers(project, size):
    ran = migrate(project, model(costly=odd), model(mistaken=tenth), size=size)
    assert ran.code in (1, 3)
    assert ran.check("accuracy_drop")["value"] > 0


def test_an_equal_model_passes_though_both_miss_the_limit_on_other_cases(project):
    assert migrate(project, model(costly=odd), model(costly=lambda n: not odd(n))).code == 0


def test_a_limit_that_the_incumbent_meets_counts_against_accuracy(project):
    ran = migrate(project, model(), model(costly=tenth))
    assert ran.code in (1, 3)
    assert ran.check("accuracy_drop")["value"] == pytest.approx(0.1, abs=0.03)


def test_a_limit_that_the_incumbent_misses_once_is_still_guarded(project):
    ran = migrate(project, model(costly=lambda n: n == 0), model(costly=odd))
    assert ran.code == 1
    assert "`cheap`" in ran.candidate["reasons"][0]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (model(costly=odd), model(costly=lambda n: n == 0)),
        (model(costly=lambda n: n == 0), model(mistaken=lambda n: n == 0)),
    ],
)
def test_a_critical_case_is_excused_only_a_limit_that_the_incumbent_misses_on_it(project, old, new):
    assert migrate(project, old, new, critical=[0]).code == 1
