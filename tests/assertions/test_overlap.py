"""Partial credit for a list: in the scorer, in test blocks, in the audit and between the models."""

import json

import pytest

from noworse.core.cases import SharedRules
from noworse.core.overlap import Overlap
from noworse.testgen.scoring import Scorer
from testkit.receipts import case, signature
from tests.audit.findings import codes

MATCH = {"tags": Overlap(0.8)}


@pytest.mark.parametrize(
    ("answer", "passes"),
    [
        ("edcba", True),
        ("abcd", True),
        ("abcdx", True),
        ("abcdex", True),
        ("abc", False),
        ("abcdxy", False),
        ("abcdexy", False),
        ("aaaaa", False),
        ("", False),
    ],
)
def test_missing_wrong_and_repeated_items_all_cost(answer, passes):
    scorer = Scorer(signature(), SharedRules(MATCH))
    missed = scorer.score(case(expect={"tags": list("abcde")}), {"tags": list(answer)}, 0)
    assert (not missed) == passes


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ("this.tags|length == 4", []),
        ('"e" not in this.tags', []),
        ("this.tags|length == 3", ["unsatisfiable"]),
        ("this.tags|length == 7", ["unsatisfiable"]),
        ('"e" not in this.tags and "d" not in this.tags', ["unsatisfiable"]),
    ],
)
def test_the_audit_allows_what_the_scorer_does(source, found):
    assert codes(case(source, expect={"tags": list("abcde")}), match=MATCH) == found


def tagger(project, new, labelled):
    project.baml = project.baml.replace("tax float?", "tags string[]")

    def reply(tags):
        return json.dumps({"merchant": "Shop", "total": 1, "tags": list(tags)})

    project.server.models.update(old=reply("abcde"), new=reply(new))
    for each in project.cases:
        each["expect"] = {"merchant": "Shop"} | ({"tags": list("abcde")} if labelled else {})
    project.migration["match"] = {"tags": {"overlap": "80%"}}
    return project.migrate().code


@pytest.mark.parametrize(
    ("new", "labelled", "code"),
    [("xdcba", True, 0), ("xycba", True, 1), ("xdcba", False, 0), ("xycba", False, 3)],
)
def test_it_holds_against_a_label_and_between_the_models(project, new, labelled, code):
    assert tagger(project, new, labelled) == code


@pytest.mark.parametrize(
    ("match", "said"),
    [({"total": {"overlap": 0.8}}, "holds no list"), ({"total": {"overlap": 80}}, "1% to 100%")],
)
def test_an_overlap_that_means_nothing_is_refused(project, match, said):
    project.migration["match"] = match
    ran = project.run("check")
    assert (ran.code, said in ran.text) == (2, True)
