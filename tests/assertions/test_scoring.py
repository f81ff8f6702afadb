import json
import sys
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from noworse.baml.runtime import Runtime
from noworse.core.cases import Miss, PythonRule, SchemaRule, SharedRules
from noworse.core.errors import InputError
from noworse.testgen.assertions.schema_validation import schema_check
from noworse.testgen.scoring import Scorer
from testkit.receipts import RECEIPT, case, project, rules, signature


def missed(expect, match=None, answer=RECEIPT, **fields):
    scorer = Scorer(signature(), SharedRules(match=match or {}))
    return [miss.requirement for miss in scorer.score(case(expect=expect, **fields), answer, 5)]


@pytest.mark.parametrize(
    ("path", "value", "match", "passes"),
    [
        ("vendor", " Acme\n", {}, True),
        ("vendor", "acme", {}, False),
        ("vendor", "A C  ME", {"vendor": "loose"}, True),
        ("vendor", "acme", {"this": "loose", "vendor": "exact"}, False),
        ("total", 12.5 + 1e-10, {}, True),
        ("total", 12.51, {}, False),
        ("total", 12.49, {"total": 0.01}, True),
        ("total", 12.52, {"total": 0.01}, False),
        ("total", 12.51, {"total": 0}, False),
        ("n", 3.0, {}, True),
        ("n", "3", {}, False),
        ("paid", 1, {}, False),
        ("counts.tea", True, {}, False),
        ("tax", None, {}, True),
        ("tax", 0, {}, False),
        ("note.text", None, {}, False),
        ("tags", ["food", "eu"], {}, False),
        ("tags", ["food", "eu"], {"tags": "unordered"}, True),
        ("tags", ["FOOD", "eu"], {"tags": "unordered", "tags.*": "loose"}, True),
        ("tags", ["eu", "eu"], {"tags": "unordered"}, False),
        ("tags", ["eu"], {}, False),
        ("items", [{"name": "tea"}, {}], {}, True),
        ("items", [{}, {"name": "tea"}], {"items": "unordered"}, True),
        ("items.1.name", "CUP", {"items.name": "loose"}, True),
        ("items.2.name", "cup", {}, False),
        ("counts", {}, {}, False),
        ("counts", {"tea": 1}, {}, True),
        ("payment.last4", None, {}, False),
    ],
)
def test_an_expected_value_is_compared_as_match_says(path, value, match, passes):
    assert missed({path: value}, match) == ([] if passes else [path])


@given(st.data())
def test_an_unordered_list_passes_exactly_when_some_order_does(data):
    numbers = st.lists(
        st.integers(0, 5), min_size=(size := data.draw(st.integers(0, 5))), max_size=size
    )
    expected, actual = data.draw(numbers), data.draw(numbers)
    scorer = Scorer(signature("", "int[]"), SharedRules(match={"this": "unordered", "*": 1}))
    some_order = any(
        all(abs(a - b) <= 1 for a, b in zip(expected, order, strict=True))
        for order in permutations(actual)
    )
    assert (not scorer.score(case(expect={"": expected}), actual, 5)) == some_order


def test_another_accepted_outcome_must_match_as_a_whole():
    expect = {"n": 1, "kind": "Bill"}
    assert missed(expect, also_accept=({"n": 3},)) == []
    assert missed(expect, also_accept=({"n": 3, "kind": "Memo"},)) == ["n"]


def test_a_match_key_that_names_no_field_is_an_error_with_the_nearest():
    with pytest.raises(InputError, match="Did you mean `price`"):
        Scorer(signature(), SharedRules(match={"items.prise": 0.01}))


def test_an_assertion_that_errors_is_told_from_a_wrong_answer():
    scorer = Scorer(signature(), SharedRules(assertions=rules("this.n > 5")))
    one = case(assertions=(replace(rules("this.tax|length > 0")[0], name="own"),))
    erring, wrong = scorer.score(one, RECEIPT, 5)
    assert "length" in erring.error
    assert wrong == Miss("rule1", "this.n > 5", {"n": 3})
    assert scorer.requirements(one) == ("own", "rule1")


def test_assertions_see_the_arguments_and_the_latency():
    one = case("this.vendor in text", "_.latency_ms < 100", text="Acme Ltd")
    scorer = Scorer(signature(), SharedRules())
    assert scorer.score(one, RECEIPT, 99.5) == ()
    assert [miss.requirement for miss in scorer.score(one, RECEIPT, 100)] == ["rule2"]


def test_expect_sees_through_check_wrappers_and_assertions_do_not():
    types = "class Sum {\n n int @check(big, {{ this > 5 }})\n @@check(any, {{ true }})\n}"
    runtime = Runtime(project(types, "Sum"), "Read", "openai/m", {"OPENAI_API_KEY": "unused"})
    one = case("this.value.n.value == 3", "this.n == 3", expect={"n": 3})
    misses = Scorer(signature(types, "Sum"), SharedRules()).score(one, runtime.parse('{"n": 3}'), 5)
    assert [miss.requirement for miss in misses] == ["rule2"]


def test_in_a_chat_result_a_field_left_out_counts_as_null():
    scorer = Scorer(replace(signature(), tools=True), SharedRules())
    assert scorer.score(case(expect={"tax": None}), {}, 5) == ()


@pytest.fixture
def own_code(tmp_path, monkeypatch):
    (tmp_path / "shop_rules.py").write_text(
        "def cheap(result, case): return result['total'] < len(case.id)\n"
        "def greedy(result, case): return bool(result.pop('total'))\n"
        "def broken(result, case): return result['nothing']\n"
        "def chatty(result, case): return 'wrong'\n"
        "def leaves(result, case): raise SystemExit(0)\n"
    )
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield Scorer(signature(), SharedRules(root=str(tmp_path)))
    sys.modules.pop("shop_rules", None)


def python(*names):
    return tuple(PythonRule(name, f"shop_rules:{name}") for name in names)


def test_a_python_rule_judges_its_own_copy_of_the_answer(own_code):
    misses = own_code.score(case(assertions=python("greedy", "cheap")), RECEIPT, 5)
    assert misses == (Miss("cheap", "shop_rules:cheap", RECEIPT),)


@pytest.mark.parametrize(
    ("name", "told"), [("broken", "KeyError"), ("chatty", "returned str"), ("leaves", "SystemExit")]
)
def test_a_python_rule_that_gives_no_verdict_is_a_miss_with_an_error(own_code, name, told):
    (miss,) = own_code.score(case(assertions=python(name)), RECEIPT, 5)
    assert told in miss.error


def test_a_python_rule_that_cannot_be_imported_stops_everything_beforehand(own_code):
    with pytest.raises(InputError, match="`shop_rules:absent` cannot be imported"):
        own_code.prepare([case(assertions=python("absent"))])


def by_schema(schema):
    shared_rules = SharedRules(assertions=(SchemaRule("shape", schema),))
    return Scorer(signature(), shared_rules).score(case(), RECEIPT, 5)


def test_a_schema_miss_names_the_field():
    small = {"properties": {"n": {"$ref": "#/$defs/small"}}, "$defs": {"small": {"maximum": 2}}}
    (miss,) = by_schema(small)
    assert (miss.expected[:4], miss.actual, miss.error) == ("$.n:", 3, None)


def test_a_schema_may_use_lookaround():
    assert by_schema({"properties": {"vendor": {"pattern": "^(?!B)"}}}) == ()
    assert by_schema({"properties": {"vendor": {"pattern": "^(?!A)"}}})


def test_a_schema_reference_is_never_fetched(server, tmp_path):
    (local := tmp_path / "other.json").write_text(json.dumps({}))
    for ref in (f"{server.url}/other.json", local.as_uri(), "#/$defs/absent"):
        with pytest.raises(InputError, match="not in the schema"):
            by_schema({"properties": {"n": {"$ref": ref}}})
    (miss,) = by_schema({"properties": {"n": {"$id": "inner", "$ref": local.as_uri()}}})
    assert "Unresolvable" in miss.error


def test_an_invalid_schema_is_bad_input():
    with pytest.raises(InputError, match="no valid JSON Schema"):
        by_schema({"type": "text"})


MIRROR = {
    "type": "object",
    "required": ["vendor", "items"],
    "properties": {
        "tax": {"type": ["number", "null"]},
        "kind": {"enum": ["Bill", "Memo", "Ticket"]},
        "items": {"type": "array", "items": {"$ref": "#/$defs/item"}},
    },
    "$defs": {"item": {"properties": {"name": {}, "price": {}}, "additionalProperties": False}},
}


@pytest.mark.parametrize(
    ("one", "labelled"),
    [
        (case(), False),
        (case(expect={"tax": None}), True),
        (case(expect={"": {}}), False),
        (case(calls=()), True),
        (case(forbid=("refund",)), True),
        (case("this.items|length > 0"), True),
        (case("this.items|length >= 0"), False),
        (case("this.tax != null"), False),
        (case("this.paid or not this.paid", "true"), False),
        (case("_.latency_ms < 1000"), False),
        (case("this.vendor in text"), True),
        (case(assertions=(SchemaRule("shape", MIRROR),)), False),
        (case(assertions=(SchemaRule("shape", MIRROR | {"minProperties": 20}),)), True),
    ],
)
def test_only_a_requirement_that_an_answer_could_miss_is_a_label(one, labelled):
    assert (
        Scorer(signature(), SharedRules(assertions=rules("this.n > 0"))).labelled(one) == labelled
    )


def test_a_pattern_for_keys_cannot_stall_a_schema():
    schema = {"patternProperties": {"^(a+)+$": {"type": "integer"}}, "additionalProperties": False}
    check = schema_check(SchemaRule("keys", schema, None))
    answers = [{"aa": 1}, {"aa": "1"}, {"a" * 80 + "!": 1}]
    assert [check(answer, None) is None for answer in answers] == [True, False, False]
