"""What is foretold before the first call agrees with what a sequential test then does."""

import re

import pytest

from noworse.core.evidence import Sampling
from noworse.core.verdicts import Budget, Verdict
from noworse.harness.statistics.power import planned_calls, underpowered
from testkit.worlds import plain_cases
from tests.statistics.helpers import DEFAULTS, cases_with, run, seen


def warnings(count, limits=DEFAULTS, **sampling):
    return underpowered(plain_cases(count), [True] * count, Sampling(**sampling), Budget(limits))


def twins(draw):
    return seen()


@pytest.mark.parametrize("count", [3, 10, 12, 24, 25, 32, 33, 71, 99, 100])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_repeats": 3},
        {"claim": "traffic"},
        {"exhaustive": True},
        {"limits": {**DEFAULTS, "accuracy_drop": 0.02}},
        {"limits": {**DEFAULTS, "accuracy_drop": 0.3}, "max_repeats": 3},
    ],
)
def test_it_warns_exactly_when_a_twin_of_the_incumbent_cannot_pass(count, options):
    passes = run(count, twins, **options).verdict is Verdict.PASS
    assert passes == (not warnings(count, **options))


def test_a_margin_of_zero_is_answered_with_the_smallest_that_would_work():
    [finding] = warnings(100, {"accuracy_drop": 0})
    smallest = float(re.search(r"set the limit to ([\d.]+),", finding.fix)[1])
    assert (finding.code, smallest) == ("underpowered", 0.005)
    assert run(100, twins, limits={"accuracy_drop": smallest}).verdict is Verdict.PASS


def test_the_number_of_cases_that_it_asks_for_is_enough():
    [finding] = warnings(40, {"accuracy_drop": 0.03}, claim="traffic")
    enough = int(re.search(r"use (\d+) cases", finding.fix)[1])
    assert not warnings(enough, {"accuracy_drop": 0.03}, claim="traffic")
    assert warnings(enough - 1, {"accuracy_drop": 0.03}, claim="traffic")


def test_it_says_when_fewer_candidates_would_help():
    [finding] = underpowered(plain_cases(12), [True] * 12, Sampling(), Budget(DEFAULTS), 4)
    assert "try fewer candidates" in finding.fix


def test_a_tag_is_measured_by_its_own_cases():
    cases = cases_with(200, tags=lambda index: ("eu",) if index < 4 else ())
    budget = Budget(DEFAULTS, {"eu": {"accuracy_drop": 0.05}})
    [finding] = underpowered(cases, [True] * 200, Sampling(), budget)
    assert "With 4 cases" in finding.message
    assert "`eu`" in finding.message


@pytest.mark.parametrize("count", [20, 40, 75, 100, 500])
@pytest.mark.parametrize("exhaustive", [False, True])
def test_planned_calls_start_at_what_a_twin_takes(count, exhaustive):
    cases = cases_with(count, critical=lambda index: index < 2)
    sampling = Sampling(exhaustive=exhaustive)
    fewest, likely, most = planned_calls(cases, [True] * count, sampling, Budget(DEFAULTS))
    assert fewest <= run(cases, twins, exhaustive=exhaustive).calls() <= likely <= most
    assert most == count * (3 if exhaustive else 10)
