"""The premise of the key-less example. Replies vary a little by CPU, so these are margins."""

import pytest

from noworse.harness.providers.local.host import LocalHost
from testkit.local_example import ROOT, measure

pytestmark = pytest.mark.local_models


@pytest.fixture(scope="module")
def outcomes():
    with LocalHost(ROOT, print) as host:
        return {
            "incumbent": measure(host, "Smol360M", 0, every=3),
            "plain": measure(host, "Smol135M", 0, every=3),
            "shown": measure(host, "Smol135M", 6, every=3),
        }


def accuracy(outcome):
    return outcome.passed / outcome.cases


def test_the_incumbent_gets_most_notes_right(outcomes):
    assert accuracy(outcomes["incumbent"]) > 0.6


def test_the_small_model_is_far_behind_on_the_plain_prompt(outcomes):
    assert accuracy(outcomes["plain"]) < accuracy(outcomes["incumbent"]) - 0.15


def test_demonstrations_bring_it_inside_the_budget_and_it_costs_less(outcomes):
    incumbent, shown = outcomes["incumbent"], outcomes["shown"]
    assert accuracy(shown) > accuracy(incumbent) - 0.05
    assert shown.usd / shown.passed < incumbent.usd / incumbent.passed
