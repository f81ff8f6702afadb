import subprocess
import sys

import pytest

from noworse.core.cases import ExpectedCall, SchemaRule
from testkit.receipts import case, rules, signature
from tests.audit.findings import codes, found, text

NEVER = "unsatisfiable"


@pytest.mark.parametrize(
    ("expect", "sources"),
    [
        ({}, ["this.n > 1", "this.n < 2"]),
        ({}, ["this.n % 2 == 1", "this.n is even"]),
        ({}, ["this.total + 1 < 0", "this.total > 0"]),
        ({}, ["this.tax is none", "this.tax > 0"]),
        ({}, ["this.items|length == 1", "this.items[1].price > 0"]),
        ({}, ['"eu" in this.tags', "not this.tags"]),
        ({}, ['"tea" in this.counts', "this.counts|length == 0"]),
        ({}, ['this.payment.method == "card"', "this.payment.change == 1"]),
        ({}, ["this.note is none", 'this.note.reply.text == "a"']),
        ({}, ['this.vendor.startswith("ab")', 'this.vendor.startswith("b")']),
        ({}, ['this.vendor|regex_match("^\\d{4}$")', "this.vendor|length == 5"]),
        ({}, ['this.vendor|regex_match("^[a-z]+$")', 'this.vendor|regex_match("\\d")']),
        ({}, ['this.vendor == "a"', 'this.vendor|upper == "B"']),
        ({}, ["this.vendor in text", "this.vendor|length > 3"]),
        ({"total": 0}, ["this.total > 0"]),
        ({"total": -5}, ["this.total > 0"]),
        ({"tax": None}, ["this.tax >= 0"]),
        ({"vendor": "Acme"}, ['this.vendor|title != "Acme"']),
        ({"kind": "Memo"}, ['this.kind == "Bill"']),
        ({"tags": []}, ["this.tags|length > 0"]),
        ({"tags": ["a", "b"]}, ['this.tags|join("") == "ba"']),
        ({"tags": ["a", "b", "c"]}, ['"d" in this.tags']),
        ({"counts": {"a": 1}}, ["this.counts.b == 1"]),
        ({"payment.last4": "1", "payment.change": 0}, []),
        ({"total": 0.3, "tax": 0.1}, ["this.tax + 0.2 == this.total"]),
        (
            {"total": 5, "items": [{"price": 1}, {"price": 2}, {"price": 3}]},
            ['this.items|map(attribute="price")|sum == this.total'],
        ),
    ],
)
def test_a_conflict_is_proved_and_only_its_members_are_named(expect, sources):
    one = case(*sources, "this.paid", expect=expect | {"summary": "a"})
    findings = found(one, shared=["this.summary|length > 0"])
    (finding,) = (each for each in findings if each.severity != "note")
    assert (finding.code, finding.severity, finding.case) == (NEVER, "error", "one")
    assert len(finding.expression.splitlines()) == len(expect) + len(sources)
    assert "paid" not in finding.expression and "summary" not in finding.expression


@pytest.mark.parametrize(
    ("expect", "match", "fits", "conflicts"),
    [
        ({"total": 1}, {"total": 0.01}, "this.total == 1.01", "this.total > 1.02"),
        (
            {"vendor": "acme"},
            {"vendor": "loose"},
            'this.vendor == "AC ME"',
            'this.vendor == "Apex"',
        ),
        ({"tags": ["a", "b"]}, {"tags": "unordered"}, 'this.tags[0] == "b"', 'this.tags[0] == "c"'),
    ],
)
def test_match_widens_what_an_expected_value_allows(expect, match, fits, conflicts):
    assert codes(case(fits, expect=expect), match=match) == []
    assert codes(case(conflicts, expect=expect), match=match) == [NEVER]


def test_one_accepted_outcome_that_can_pass_is_enough():
    fields = {"expect": {"n": 1}, "also_accept": ({"n": 7},)}
    assert codes(case("this.n > 5", **fields)) == []
    assert codes(case("this.n > 7", **fields)) == [NEVER]


ASSERTING = """
type Share = float @assert({{ this >= 0 and this <= 1 }})
class Range {
  low int
  high int
  share Share
  code string @assert({{ this|regex_match("^[A-Z]{3}$") }})
  spare int? @assert({{ this > 0 }})
  @@assert({{ this.low < this.high }})
}
"""


def test_the_types_own_asserts_take_part():
    of = signature(ASSERTING, "Range")
    assert found(case("this.spare is none", expect={"low": 70}), of=of) == []
    assert codes(case("this.share <= 1"), of=of) == ["vacuous"]
    for expect in ({"share": 1.5}, {"code": "eur"}, {"low": 2, "high": 1}, {"spare": 0}):
        (finding,) = found(case(expect=expect), of=of)
        assert finding.code == NEVER
        assert "the type's `@assert` at baml_src/main.baml" in finding.message


def test_a_type_with_no_value_is_reported_once():
    of = signature("class No {\n n int @assert({{ this > 1 }}) @assert({{ this < 1 }})\n}", "No")
    (finding,) = found(case(id="a", expect={"n": 1}), case("this.n > 0", id="b"), of=of)
    assert (finding.code, finding.case) == (NEVER, None)


def test_a_recursive_alias_is_followed_as_far_as_it_is_read():
    of = signature("type Tree = int | string | Tree[] | map<string, Tree>", "Tree")
    assert codes(case("this.a[1].b > 2", "this.a[1].b is integer"), of=of) == []
    assert codes(case("this.a[1] is string", "this.a[1].b == 2"), of=of) == [NEVER]


def test_a_schema_takes_part():
    schema = (SchemaRule("shape", {"properties": {"n": {"minimum": 10}}}),)
    assert codes(case(assertions=schema, expect={"paid": True})) == []
    assert codes(case(assertions=schema, expect={"n": 9})) == [NEVER]


def test_a_conflict_among_the_migrations_assertions_is_no_cases_fault():
    cases = [case(id=f"c{n}", expect={"n": n}) for n in range(10)]
    (finding,) = found(*cases, shared=["this.total > 5", "this.total < 5"])
    assert (finding.code, finding.case) == (NEVER, None)


@pytest.mark.parametrize(
    ("expect", "told"),
    [
        ({"kind": "Bil"}, "Did you mean `Bill`?"),
        ({"kind": "invoice"}, "alias"),
        ({"vendr": "a"}, "Did you mean `vendor`?"),
        ({"items": [{"nme": "a"}]}, "Did you mean `name`?"),
        ({"items.name": "a"}, "index"),
        ({"total": "twelve"}, "`total` is a float"),
        ({"total": None}, "optional"),
        ({"n": 2.5}, "an int"),
        ({"": 3}, "the class Receipt"),
    ],
)
def test_an_expected_value_that_the_type_cannot_produce_is_refused(expect, told):
    findings = found(case(expect=expect))
    assert [finding.code for finding in findings] == [NEVER]
    assert told in text(findings)


def test_a_fault_in_thousands_of_cases_is_one_finding():
    (finding,) = found(*(case(id=f"c{n}", expect={"kind": "Bil"}) for n in range(3000)))
    assert "2,999 more" in finding.message


def test_thousands_of_different_faults_are_cut_short():
    findings = found(*(case(id=f"c{n}", expect={"kind": f"K{n}"}) for n in range(1000)))
    assert len(findings) == 51
    assert "950 more" in findings[-1].message


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"expect": {"kind": "Bill"}}, {"expect": {"kind": "Memo"}}, "contradictory_labels"),
        ({"expect": {"vendor": "a"}}, {"expect": {"vendor": "b"}}, "contradictory_labels"),
        ({"expect": {"n": 1}}, {"assertions": rules("this.n > 1")}, "contradictory_labels"),
        ({"calls": (ExpectedCall("pay"),)}, {"forbid": ("pay",)}, "contradictory_labels"),
        ({"expect": {"vendor": "a"}}, {"expect": {"vendor": "A"}}, "duplicate"),
        ({"expect": {"n": 1}}, {"expect": {"kind": "Memo"}}, "duplicate"),
        ({}, {}, "duplicate"),
    ],
)
def test_cases_with_one_input_must_agree(first, second, expected):
    twins = case(id="a", text="same", **first), case(id="b", text="same", **second)
    (finding,) = found(*twins, match={"vendor": "loose"})
    assert (finding.code, finding.case) == (expected, "b")
    assert "`a`" in finding.message


def test_what_cannot_be_decided_is_unknown_and_refuses_nothing():
    (finding,) = found(case('this.vendor|reverse|title == "Ab"'))
    assert (finding.code, finding.severity) == ("satisfiability_unknown", "note")


def test_an_answer_too_large_to_make_up_is_unknown():
    one = case("this|length == 19000", "this[0]|length == 19000", "this[0][0]|length == 19000")
    assert codes(one, of=signature("", "int[][][]")) == ["satisfiability_unknown"]


def test_what_z3_solved_for_one_case_serves_the_others():
    shared = ['this.vendor|regex_match("^\\w+@\\w+$")', "this.tax + this.n == this.total"]
    cases = [case(id=f"c{n}", expect={"n": n}) for n in range(1000)]
    assert found(*cases, shared=shared, seconds=5) == []


def test_when_time_runs_out_a_conflict_is_unknown():
    assert codes(case("this.n > 1", "this.n < 2"), seconds=0) == ["satisfiability_unknown"]


def test_an_ordinary_suite_never_loads_z3():
    program = """
import sys
from tests.audit.findings import found
from testkit.receipts import case
one = case('"eu" in this.tags', "this.n > 1 and this.n < 9", expect={"total": 2.5, "kind": "Memo"})
shared = ["this.total > 0", 'this.items|map(attribute="price")|sum == this.total']
print(found(one, shared=shared), "z3" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[] False\n"
