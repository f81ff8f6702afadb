"""What no requirement covers is compared with the incumbent, on labelled cases too."""

import json
from itertools import count
from random import Random

import pytest

from testkit.project import case, noworse, number_in
from tests.review.helpers import directions, harvest, reviewing, saved, unlabelled

FIELDS = (
    "tax float?\n  title string?\n  items Item[]\n}\nclass Item {\n  name string\n  price float"
)
ITEMS = [{"name": "Tea", "price": 2}, {"name": "Cup", "price": 3}]
SENTENCE = "It was paid in cash, and the shop gave no receipt."


def model(change=lambda number: {}):
    def reply(asked):
        number = number_in(asked)
        answer = {"merchant": f"Shop {number}", "total": number + 0.5, "tax": 0.9, "items": ITEMS}
        return json.dumps(answer | change(number))

    return reply


def giving(**fields):
    return model(lambda number: fields)


@pytest.fixture
def wide(project, server):
    """Its labels name `merchant` and `total`, and leave three fields open."""
    project.baml = project.baml.replace("tax float?", FIELDS)
    project.migration["budget"]["cost_ratio"] = 10
    server.models.update(old=model(), new=model())
    return project


def reason(ran):
    assert ran.code == 3, ran.text
    return " ".join(ran.candidate["reasons"])


def each_case(project, **keys):
    for one in project.cases:
        one.update({k: one[k] | v if k == "expect" else v for k, v in keys.items()})


def test_a_field_that_no_label_names_bars_a_pass_and_is_named(wide, server):
    server.models["new"] = giving(tax=90)
    assert "`tax` (40 cases)" in (why := reason(ran := wide.migrate()))
    assert "`noworse review`" in why
    assert "`match: {tax: ignore}`" in why
    assert [each["field"] for each in ran.candidate["differences"]] == ["tax"]
    assert [len(server.calls(side)) for side in ("old", "new")] == [40 + 24, 40]
    wide.migration["match"] = {"tax": "ignore"}
    assert wide.migrate().code == 0
    assert not directions(noworse("harvest", "--list", "--json"))


def test_differences_that_could_break_a_tag_do_not_hide_in_a_large_suite(wide, server):
    wide.cases = [case(n, tags=["german"] * (n < 12)) for n in range(150)]
    server.models["new"] = model(lambda number: {"tax": 90} if number < 12 else {})
    assert "100% of the cases tagged `german`" in reason(wide.migrate())
    with reviewing() as visitor:
        visitor.reject_all_with("90")
    assert noworse("migrate", "--json").code == 1


def test_a_difference_on_a_critical_case_bars_a_pass(wide, server):
    wide.cases[0]["critical"] = True
    server.models["new"] = model(lambda number: {"tax": 90} if number < 1 else {})
    assert "disagree on the critical case `c0`" in reason(wide.migrate())


def test_a_critical_case_is_repeated_until_the_incumbents_variation_explains_it(wide, server):
    wide.cases[0]["critical"] = True
    taxes = iter([1, 1, 1, 1, 2])
    server.models["old"] = model(lambda number: {"tax": next(taxes, 1)} if number < 1 else {})
    server.models["new"] = model(lambda number: {"tax": 2} if number < 1 else {})
    assert wide.migrate().code == 0


def test_an_input_that_differs_counts_once_however_many_cases_have_it(wide, server):
    wide.cases += [case(0) | {"id": f"again{number}"} for number in range(10)]
    server.models["new"] = model(lambda number: {"tax": 90} if number < 1 else {})
    assert wide.migrate().code == 0


def test_a_label_settles_it(wide, server):
    server.models["new"] = giving(tax=90)
    each_case(wide, expect={"tax": 0.9})
    assert wide.migrate().code == 1


@pytest.mark.parametrize(("choice", "code"), [("old", 1), ("both", 0), ("neither", 3)])
def test_a_review_settles_it_and_pins_nothing_else(wide, server, choice, code):
    serial = count()
    server.models["old"] = model(lambda n: {"title": f"T{next(serial)}"})
    server.models["new"] = model(lambda n: {"title": f"T{next(serial)}", "tax": 90})
    wide.cases = wide.cases[:20]
    reason(wide.migrate())
    with reviewing() as visitor:
        for index, item in enumerate(visitor.items()):
            left = next(field["text"] for field in item["left"] if field["name"] == "tax")
            old = "left" if left == "0.9" else "right"
            assert not visitor.choose(index, old if choice == "old" else choice)
    ran = noworse("migrate", "--json")
    assert set(saved(wide)["c3"]["expect"]) <= {"merchant", "total", "tax"}
    assert ran.candidate["disagreements"] == []
    assert ran.code == code


def test_reviewing_only_some_does_not_hide_the_rest(wide, server):
    wide.cases = [case(number) for number in range(100)]
    server.models["new"] = model(lambda number: {"tax": 90} if number < 15 else {})
    for one in wide.cases[:6]:
        one["expect"]["tax"] = 0.9
    assert "with the drop of 6.0 points" in reason(wide.migrate())


def test_a_few_differences_inside_the_margin_cost_no_call(wide, server):
    assert wide.migrate().code == 0
    before = len(server.asked)
    server.models["new"] = model(lambda number: {"tax": 90} if number < 4 else {})
    ran = wide.migrate("--fresh")
    assert (ran.code, len(ran.candidate["disagreements"]), len(server.asked)) == (0, 4, 2 * before)


@pytest.mark.parametrize(
    "rule",
    [
        "this.tax > 0",
        "this.tax is not none",
        "this.tax == 0.9 or this.total > 0",
        "this.tax == this.tax and this.total > 0",
        {"shape": {"type": "schema", "schema": {"properties": {"tax": {"minimum": 0}}}}},
        {"own": {"type": "python", "ref": "rules:positive"}},
    ],
)
def test_a_rule_that_merely_reads_a_field_does_not_cover_it(wide, server, rule):
    wide.file("rules.py", "def positive(result, case):\n    return result['tax'] > 0\n")
    wide.migration["trust"] = ["rules"]
    each_case(wide, **{"assert": rule})
    server.models["new"] = giving(tax=90)
    assert "`tax`" in reason(wide.migrate())


@pytest.mark.parametrize(
    "rule",
    [
        'this.title in ["Tea", "tea break"] and (this.tax - 1)|abs < 0.2',
        '"tea" in this.title|lower and (this.tax == 0.9 or this.tax == 1.1)',
    ],
)
def test_an_assertion_that_states_the_right_values_covers_its_field(wide, server, rule):
    each_case(wide, **{"assert": rule})
    server.models.update(old=giving(title="Tea"), new=giving(title="tea break", tax=1.1))
    assert wide.migrate().code == 0


@pytest.mark.parametrize("order", ["exact", "unordered"])
def test_a_partial_list_item_covers_only_its_own_fields(wide, server, order):
    each_case(wide, expect={"items": [{"name": "Tea"}, {"name": "Cup"}]})
    wide.migration["match"] = {"items": order}
    swapped = [{"name": "Tea", "price": 3}, {"name": "Cup", "price": 2}]
    server.models["new"] = giving(items=swapped[:: -1 if order == "unordered" else 1])
    assert "`items.price`" in reason(wide.migrate())
    with reviewing() as visitor:
        assert not visitor.choose(0, "both")
    assert len(noworse("migrate", "--json").candidate["disagreements"]) == 39


def test_another_accepted_outcome_covers_only_what_it_names(wide, server):
    each_case(wide, expect={"tax": 0.9}, also_accept=[{"merchant": "Other"}])
    server.models["new"] = giving(merchant="Other", tax=90)
    assert "in `tax` (40 cases)." in reason(wide.migrate())
    each_case(wide, also_accept=[{"merchant": "Other", "tax": 90}])
    assert wide.migrate().code == 0


def test_a_fix_may_change_the_fields_that_depend_on_it(wide, server):
    server.models["old"] = model(lambda number: {"total": 0, "tax": 0} if number < 15 else {})
    assert wide.migrate().code == 0


def test_a_fix_is_no_cover_for_a_field_that_is_always_off(wide, server):
    server.models["old"] = model(lambda number: {"total": 0} if number > 1 else {})
    server.models["new"] = giving(tax=90)
    assert "`tax` (40 cases)" in reason(wide.migrate())


def test_cases_that_both_models_fail_are_compared_too(wide, server):
    server.models["old"] = model(lambda number: {"total": 0} if number < 12 else {})
    server.models["new"] = model(lambda number: {"total": 0, "tax": 90} if number < 12 else {})
    assert "`tax` (12 cases)" in reason(wide.migrate())


@pytest.mark.parametrize("titles", [3, 10**6])
@pytest.mark.parametrize("labelled", [40, 20])
def test_a_title_that_varies_in_both_models_passes_and_is_named(wide, server, titles, labelled):
    def varying(name):
        draws = [Random(f"{name}{number}") for number in range(40)]
        return model(lambda number: {"title": f"Lunch {draws[number].randrange(titles)}"})

    wide.cases = [(case if number < labelled else unlabelled)(number) for number in range(40)]
    server.models.update(old=varying("old"), new=varying("new"))
    ran = wide.migrate()
    assert (ran.code, ran.migration["unjudged"]) == (0, ["title"])


def test_a_number_that_varies_a_little_is_no_cover_for_a_large_error(wide, server):
    draw = Random(1).uniform
    server.models.update(dict.fromkeys(("old", "new"), model(lambda n: {"tax": draw(0.8, 1)})))
    assert wide.migrate().code == 0
    server.models["new"] = model(lambda number: {"tax": draw(80, 100)})
    assert "`tax`" in reason(wide.migrate("--fresh"))


@pytest.mark.parametrize("labelled", [40, 20])
def test_every_match_setting_holds_in_the_gate_and_the_harvest(wide, server, labelled):
    wide.cases = [(case if number < labelled else unlabelled)(number) for number in range(40)]
    near = [{"name": "CUP", "price": 3.01}, {"name": "Tea", "price": 1.99}]
    server.models["new"] = giving(tax=0.91, items=near, title="Tea")
    assert len(directions(harvest(wide, "--all"))) == 40
    match = {"tax": 0.1, "items": "unordered", "items.name": "loose", "items.price": 0.01}
    wide.migration["match"] = match | {"title": "ignore"}
    assert not directions(harvest(wide, "--all"))
    ran = wide.migrate()
    assert (ran.code, ran.candidate["disagreements"]) == (0, [])


def test_the_verdict_names_free_text_that_nothing_judges(wide, server):
    assert wide.migrate().migration["unjudged"] == []
    server.models.update(old=giving(title=SENTENCE), new=giving(title=f"Well. {SENTENCE}"))
    ran = wide.run("migrate", "--fresh")
    assert ran.code == 0
    assert "within every budget, but nothing judged the free text in" in ran.text
    assert wide.migrate().migration["unjudged"] == ["title"]
    wide.migration["assert"] = '"cash" in this.title'
    assert wide.migrate().migration["unjudged"] == []
