"""`ignore`, and the settings that could have no effect."""

import pytest

from noworse.core.cases import SharedRules
from noworse.core.errors import InputError
from noworse.testgen.audit.suite import audit
from noworse.testgen.scoring import Scorer
from testkit.receipts import RECEIPT, case, signature


@pytest.mark.parametrize(
    ("expect", "match", "missed"),
    [
        ({"vendor": "Other", "n": 9}, {"vendor": "ignore"}, ["n"]),
        ({"vendor": "Other", "n": 9}, {"this": "ignore", "vendor": "exact"}, ["vendor"]),
        ({"items": [{"name": "x"}, {"name": "y"}]}, {"items.name": "ignore"}, []),
        ({"items": [{"name": "x"}]}, {"items.name": "ignore"}, ["items"]),
        ({"items.7.name": "x"}, {"items": "ignore"}, []),
    ],
)
def test_an_ignored_field_meets_any_label(expect, match, missed):
    misses = Scorer(signature(), SharedRules(match)).score(case(expect=expect), RECEIPT, 5)
    assert [miss.requirement for miss in misses] == missed


def test_a_label_on_ignored_fields_alone_is_no_label():
    scorer = Scorer(signature(), SharedRules({"vendor": "ignore"}))
    assert not scorer.labelled(case(expect={"vendor": "Acme"}))
    assert scorer.requirements(case(expect={"vendor": "Acme", "n": 3})) == ("n",)


def test_the_audit_finds_no_conflict_with_an_ignored_label():
    cases = [case("this.n * this.n == 49", expect={"n": 3})]
    assert [each.code for each in audit(signature(), cases, SharedRules())] == ["unsatisfiable"]
    assert not audit(signature(), cases, SharedRules({"n": "ignore"}))


@pytest.mark.parametrize(
    ("path", "setting"),
    [
        ("total", "loose"),
        ("paid", "loose"),
        ("vendor", 0.1),
        ("tags", 1),
        ("n", 0.01),
        ("vendor", "unordered"),
        ("items.name", "unordered"),
    ],
)
def test_a_setting_that_can_have_no_effect_is_an_error(path, setting):
    with pytest.raises(InputError, match="can have no effect"):
        Scorer(signature(), SharedRules({path: setting}))


def test_the_error_gives_its_place_in_the_spec(project):
    project.migration["match"] = {"merchant": 0.1}
    ran = project.run("check")
    assert ran.code == 2
    assert "migrations.yaml:" in ran.text


def test_a_setting_on_an_argument_that_no_tool_has_is_an_error(shop):
    shop.migration["match"] = {"calls.args.reson": "ignore"}
    assert "Did you mean `reason`" in shop.run("check").text


def test_check_says_ready_or_not_ready_and_never_pass(project):
    ready = project.run("check")
    assert (ready.code, "expense: READY" in ready.text, "PASS" in ready.text) == (0, True, False)
    assert project.run("check", "--json").migration["verdict"] == "pass"
    project.migration["assert"] = "this.total > 1 and this.total < 0"
    refused = project.run("check")
    assert (refused.code, "expense: NOT READY" in refused.text) == (4, True)
