import json

import pytest

from noworse.testgen.assertions.expressions import holds
from tests.logs.entries import reasons


@pytest.fixture
def texts(importing):
    importing.with_function("function Extract(note: string) -> string", "{{ note }}")
    return importing


def passes(case, answer):
    return all(holds(source, answer) for source in case["assert"].values())


def with_check(kind, value):
    return {"vars": {"note": kind}, "assert": [{"type": kind, "value": value}]}


@pytest.mark.parametrize(
    ("kind", "value", "good", "bad"),
    [
        ("contains", "Tea", "a Tea", "a tea"),
        ("contains", 'it\'s "a"\n}}\\', 'so it\'s "a"\n}}\\!', "it's a"),
        ("icontains", "Tea", "a TEA", "coffee"),
        ("contains-any", ["a", "b"], "b", "c"),
        ("contains-any", r'"a, \"b\"",, c ', 'a, "b"', "a b"),
        ("icontains-all", ["a", "B"], "Ab", "a"),
        ("starts-with", "a.", "a.b", "ab a."),
        ("regex", r'^\d+"$', '12"', 'x12"'),
    ],
)
def test_an_assertion_and_its_negation_keep_their_meaning(texts, kind, value, good, bad):
    texts.run([with_check(kind, value), with_check(f"not-{kind}", value)])
    plain, negated = texts.cases
    assert (passes(plain, good), passes(plain, bad)) == (True, False)
    assert (passes(negated, good), passes(negated, bad)) == (False, True)


def test_equals_is_an_expectation_and_not_equals_never_is(texts):
    texts.run([with_check("equals", "tea"), with_check("not-equals", "tea")])
    equal, unequal = texts.cases
    assert (equal["expect"], "expect" in unequal) == ("tea", False)
    assert (passes(unequal, "tea"), passes(unequal, "coffee")) == (False, True)


def test_an_assertion_on_an_alias_holds_for_its_enum_value(importing):
    importing.with_function(
        'enum Kind { Lost @alias("lost_card")\n Late @alias("late_card")\n Fee }\n'
        "function Extract(note: string) -> Kind",
        "{{ note }}",
    )
    importing.run([with_check("not-equals", "lost_card"), with_check("contains", "_card")])
    found = [[k for k in ("Lost", "Late", "Fee") if passes(case, k)] for case in importing.cases]
    assert found == [["Late", "Fee"], ["Lost", "Late"]]


@pytest.mark.parametrize(
    "check",
    [
        {"type": "llm-rubric", "value": "kind"},
        {"type": "not-similar", "value": "a"},
        {"type": "python", "value": "True"},
        {"type": "regex", "value": "(?=a)"},
        {"type": "contains", "value": "a", "transform": "output.x"},
        {"type": "contains", "value": "{{ note | upper }}"},
    ],
)
def test_a_test_with_an_assertion_that_has_no_equivalent_is_refused_whole(texts, check):
    test = {"vars": {"note": "a"}, "assert": [{"type": "contains", "value": "a"}, check]}
    assert sum(reasons(texts.report([test])).values()) == 1
    assert texts.cases == []


@pytest.mark.parametrize(
    "table",
    [
        "note,__expected\na,word-count:5",
        "note,__expected\na,g-eval: is kind",
        "note,__expected\na,trajectory:tool-used:search",
        "note,__expected,__providerOutput\na,b,b",
        "note,__expected,__prefix\na,b,Answer in French.",
        "note,name,__expected\nHello {{name}},a {{note}},b",
    ],
)
def test_a_row_that_means_more_than_its_text_is_not_taken_as_text(texts, table):
    assert sum(reasons(texts.report(table, name="tests.csv")).values()) == 1
    assert texts.cases == []


def test_a_list_that_promptfoo_would_not_expand_gives_no_case_for_each_item(texts):
    test = {"vars": {"note": "a", "words": ["b", "c"]}, "options": {"disableVarExpansion": True}}
    assert texts.report([test])["read"] == 1


def test_a_configuration_brings_its_defaults_files_and_expansions(texts):
    texts.project.file("suite/long.txt", "from a file\n")
    texts.project.file(
        "suite/more/a.csv", 'note,__expected,__expected2\n007,"not-contains-any: x, y",7\n'
    )
    config = """
prompts: ["{{note}}"]
defaultTest:
  assert: [{type: icontains, value: "{{note}}"}]
tests:
  - vars: {note: [no, "jo@acme.com"]}
  - vars: {note: "file://long.txt"}
  - file://more/*.csv
  - file://make_tests.py
"""
    report = texts.report(config, name="suite/promptfooconfig.yaml")
    notes = ["no", "person1@redacted.example", "from a file", "007"]
    assert [each["note"] for each in texts.inputs] == notes
    assert all(passes(case, case["input"]["note"]) for case in texts.cases)
    assert (passes(texts.cases[3], "007 y"), texts.cases[3]["expect"]) == (False, "7")
    assert "made by code" in report["skipped"][0]["reason"]


def test_json_assertions_fit_a_structured_result(importing):
    schema = {"required": ["total"]}
    checks = [{"type": "equals", "value": '{"total": 2}'}, {"type": "is-json", "value": schema}]
    importing.run(json.dumps([{"vars": {"note": "a"}, "assert": checks}]), name="tests.json")
    (case,) = importing.cases
    assert case["expect"] == {"total": 2}
    assert list(case["assert"].values()) == [{"type": "schema", "schema": schema}]


def test_a_cost_limit_is_kept_and_stays_out_of_a_test_block(texts):
    checks = [{"type": "cost", "threshold": 1e-05}, {"type": "contains", "value": "a"}]
    texts.run([{"vars": {"note": "a"}, "assert": checks}])
    assert texts.cases[0]["assert"]["cost_1"] == "_.cost_usd <= 0.00001"
    texts.project.cases = [{"input": {"note": "b"}, "assert": texts.cases[0]["assert"]}]
    ran = texts.project.run("testgen", "--out", "blocks")
    blocks = "".join(path.read_text() for path in (texts.project.root / "blocks").rglob("*.baml"))
    assert (ran.code, "{{ _.cost_usd" in blocks) == (0, False)
    assert "does not know the cost" in ran.text + blocks
