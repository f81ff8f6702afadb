"""Small suites that an equal model must pass under the default settings."""

import json
import random
from collections import defaultdict
from itertools import count

import pytest

from testkit.project import case, right, wrong
from testkit.server import error
from testkit.shop import Shop


@pytest.fixture
def shop(project):
    shop = Shop(project.root, project.server)
    shop.cases = shop.cases[::6]
    shop.migration["budget"] = {"accuracy_drop": 0.05, "p95_ratio": 1000}
    del shop.migration["repeats"], shop.migration["max_repeats"]
    return shop


def pinned_repeats(project):
    header = (project.root / "pins/expense.jsonl").read_text().splitlines()[0]
    return json.loads(header)["repeats"]


def test_a_perfect_model_passes_a_tool_workflow_of_twenty_cases(shop):
    ran = shop.migrate()
    assert (ran.code, ran.migration["cases"]) == (0, 20)
    assert ran.check("malformed_rise")["limit"] == 0.05


def test_a_pass_under_the_first_default_for_malformed_calls_still_holds(shop):
    shop.cases = Shop(shop.root, shop.server).cases[::3]
    shop.migration["budget"]["malformed_rise"] = 0.02
    assert shop.migrate().code == 0
    shop.migration["budget"]["malformed_rise"] = 0.01
    assert "no longer holds" in shop.run("apply", "refund").text
    del shop.migration["budget"]["malformed_rise"]
    assert shop.run("apply", "refund").code == 0


def test_twenty_cases_pass_against_a_default_pin(project):
    project.cases = [case(number) for number in range(20)]
    project.migration["budget"]["accuracy_drop"] = 0.05
    assert project.run("pin").code == 0
    project.server.models["old"] = error(404, "The model has been retired")
    assert project.migrate("--fresh").code == 0


@pytest.mark.parametrize(("off", "code"), [(0, 0), (0.25, 3)])
def test_a_pin_holds_enough_runs_to_tell_variation_from_a_difference(project, off, code):
    def taxed(off):
        def reply(asked):
            lots = random.Random(
                f"{off} {asked.model} {asked.last} {next(runs[asked.model, asked.last])}"
            )
            return json.loads(right(asked)) | {
                "tax": 9 if lots.random() < off else lots.randrange(3)
            }

        return reply

    runs = defaultdict(count)
    project.cases = [case(number) for number in range(100)]
    project.migration["budget"]["accuracy_drop"] = 0.05
    project.server.models["old"] = taxed(0)
    project.run("pin")
    project.server.models.update(old=error(404, "The model has been retired"), new=taxed(off))
    assert (pinned_repeats(project), project.migrate().code) == (8, code)


def test_a_large_suite_pins_more_than_its_repeats_only_if_the_incumbent_varies(project):
    project.cases = [case(number) for number in range(100)]
    project.migration["budget"]["accuracy_drop"] = 0.05
    project.run("pin")
    assert pinned_repeats(project) == 3
    lots = random.Random(1)
    project.server.models["old"] = lambda asked: (wrong if lots.random() < 0.2 else right)(asked)
    project.baml = project.baml.replace("the expense.", "it.")
    project.run("pin")
    assert pinned_repeats(project) == 10


def test_pinning_again_keeps_every_repeat_that_was_pinned(project):
    project.run("pin", "--repeats", "7")
    project.run("pin")
    assert pinned_repeats(project) == 7
