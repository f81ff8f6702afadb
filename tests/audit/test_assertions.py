import pytest

from noworse.core.cases import SharedRules
from noworse.testgen.audit.suite import audit
from testkit.receipts import TYPES, case, project, signature
from tests.audit.findings import codes, found, text

NEVER, UNDEFINED, VACUOUS = "unsatisfiable", "undefined_name", "vacuous"


@pytest.mark.parametrize(
    ("source", "expected", "told"),
    [
        ("this.tax == null", [UNDEFINED, NEVER], "`this.tax == none`"),
        ("this.tax != null", [UNDEFINED, VACUOUS], "`this.tax != none`"),
        ("this.tax is null", [NEVER], "`is none`"),
        ('this.vendr == "Acme"', [UNDEFINED, NEVER], "Did you mean `vendor`?"),
        ("this.typo == null", [UNDEFINED, UNDEFINED, VACUOUS], "no field `typo`"),
        ('this.items.name == "tea"', [UNDEFINED, NEVER], "`this.items[0].name`"),
        ('this.items[0].nme == "tea"', [UNDEFINED, NEVER], "`name`"),
        ("this.note.reply.reply.txt == 1", [UNDEFINED, NEVER], "`text`"),
        ('"a" in this.items|map(attribute="nam")', [UNDEFINED, NEVER], "`name`"),
        ("this.tags.length == 2", [UNDEFINED, NEVER], "`this.tags|length == 2`"),
        ("this.n > 0 && this.n < 5", [NEVER], "`this.n > 0 and this.n < 5`"),
        ("this.n > 0 || this.paid", [NEVER], "`this.n > 0 or this.paid`"),
        ("this.vendor == Pam", [UNDEFINED, NEVER], '`this.vendor == "Pam"`'),
        ("this.kind == Kind.Bill", [UNDEFINED, NEVER], '`"Bill"`'),
        ("total > 0", [UNDEFINED, NEVER], "`this.total > 0`"),
        ("ths.total > 0", [UNDEFINED, NEVER], "`this.total > 0`"),
        ("_.checks.first", [UNDEFINED], "No `@@check` named `first`"),
        ("len(this.tags) > 0", [NEVER], "|length"),
        ("this.tags|lenght > 0", [NEVER], "`length`"),
        ('this.kind == "Bil"', [NEVER], "Did you mean `Bill`?"),
        ('this.kind == "invoice"', [NEVER], "alias"),
        ('this.kind != "bill"', [VACUOUS], "`Bill`"),
        ('this.kind in ["Bill", "Mem"]', ["suspicious"], "`Memo`"),
        ('this.payment.method == "cheque"', [NEVER], "never"),
        ('this.n == "3"', [NEVER], "is an int"),
        ("this.n == 2.5", [NEVER], "is an int"),
        ("this.vendor is none", [NEVER], "never null"),
        ("this.tags|length < 0", [NEVER], "No value"),
        ("this.vendor > 5", [VACUOUS], "not ordered"),
        ("this.total", [NEVER], "true or false"),
        ('this.vendor|lower == "Acme"', [NEVER], '== "acme"'),
        ('this.vendor|regex_match("(?=A)")', [NEVER], "lookaround"),
        ('this.vendor|regex_match("\\\\d")', ["suspicious"], "`\\d`"),
        ("0 < this.n < 5", [VACUOUS], "`0 < this.n and this.n < 5`"),
        ("this.items|length >= 0", [VACUOUS], "already guarantees"),
        ('this.items|selectattr("price")|list|length >= 0', [VACUOUS], "never fail"),
        ("this.vendor is string and this.total is not none", [VACUOUS], "never fail"),
        ('this.kind in ["Bill", "Memo", "Ticket"]', [VACUOUS], "never fail"),
        ('this.vendor|regex_match("a*")', [VACUOUS], "never fail"),
        ('this.summary == "The customer wants a refund."', ["brittle"], '`"customer" in this'),
        ('"i am sorry but i cannot" in this.summary|lower', ["brittle"], "exact wording"),
        ("this.summary|length < 200", ["brittle"], "length"),
        ("this.summary.split()|length > 20", ["brittle"], "length"),
        ('"?" in this.summary', ["brittle"], "question"),
        ('this.summary|trim|regex_match("\\?$")', ["brittle"], "question"),
    ],
)
def test_a_faulty_assertion_is_named_with_its_fix(source, expected, told):
    for findings in (found(case(source)), found(case(), shared=[source])):
        assert sorted(finding.code for finding in findings) == expected
        assert told in text(findings)
        assert all(finding.expression == source and finding.fix for finding in findings)


@pytest.mark.parametrize(
    "source",
    [
        "this.tax is none",
        "this.tax is none or this.tax > 0",
        "this.tax < 0",
        "this.n > 2.5",
        'this.payment.last4 == "1234"',
        "this.counts.anything > 1 and this.counts|length == 3",
        'this.note.reply.reply.text == "deep"',
        "this.vendor|length == 3",
        '"refund" in this.summary|lower',
        'this.vendor|regex_match("^colou?r$")',
        'this.vendor|regex_match("^[A-Z]{2}-\\d{4}$")',
        'this.items|map(attribute="price")|sum == this.total',
        'this.items|selectattr("name", "equalto", "tea")|list|length == 2',
        "(this.total + this.tax - 10)|abs < 0.01",
        "this.total > 0.001 and this.total < 0.002",
        "this.vendor in text",
        "_.result.paid and _.latency_ms < 1000",
    ],
)
def test_a_sound_assertion_gets_no_finding(source):
    assert found(case(source)) == found(case(), shared=[source]) == []


def test_a_checked_field_needs_its_value():
    checked = signature("class Sum {\n n int @check(big, {{ this > 5 }})\n}", "Sum")
    assert found(case("this.n.value == 3", expect={"n": 3}), of=checked) == []
    assert codes(case('this.n.checks.big.status == "failed"'), of=checked) == ["vacuity_unknown"]
    (finding,) = found(case("this.n == 3"), of=checked)
    assert (finding.code, finding.fix) == (NEVER, "Write `this.n.value == 3`.")


def test_a_checked_enum_is_wrapped_too():
    checked = signature(TYPES + 'type Sure = Kind @check(bill, {{ this == "Bill" }})', "Sure")
    assert found(case('this.value == "Memo"', expect={"": "Memo"}), of=checked) == []
    assert codes(case('this == "Memo"'), of=checked) == [NEVER]


def test_a_dynamic_type_may_have_anything():
    types = "enum Mood {\n Glad\n @@dynamic\n}\nclass Bag {\n mood Mood\n @@dynamic\n}"
    one = case("this.extra.deep[2] > 1", expect={"mood": "Sad", "more": [1]})
    assert found(one, of=signature(types, "Bag")) == []


def test_a_sentence_expected_word_for_word_is_brittle_once_for_all_cases():
    cases = [case(id=f"c{n}", expect={"summary": f"It is about order {n}."}) for n in range(500)]
    (finding,) = found(*cases)
    assert (finding.code, finding.severity) == ("brittle", "warning")
    assert "499 more" in finding.message


def test_cases_with_no_label_are_counted():
    cases = [case(id="a"), case("true", id="b"), case(id="c", expect={"n": 1})]
    (counted,) = [
        one for one in audit(signature(), cases, SharedRules()) if one.code == "unlabelled"
    ]
    assert counted.message.startswith("2 of 3 cases have no label")


def test_the_types_own_constraints_are_read_too():
    broken = signature("class Sum {\n n int @assert({{ this is not null }})\n}", "Sum")
    (finding,) = found(case(expect={"n": 1}), of=broken)
    assert (finding.code, finding.where.line) == (NEVER, 2)
    sloppy = signature("class Sum {\n n int? @assert({{ this != null }})\n}", "Sum")
    (finding,) = found(case(expect={"n": 1}), of=sloppy)
    assert (finding.code, finding.severity) == (UNDEFINED, "warning")


def blocks(*lines, function="Read"):
    test = (
        f'test Mine {{\n functions [{function}]\n args {{ text "x" }}\n' + "\n".join(lines) + "\n}"
    )
    other = 'function Other(text: string) -> int {\n client "openai/m"\n prompt #"x"#\n}'
    return project(TYPES + other, tests=test).tests


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["@@assert({{ this.n > 0 }})", "@@assert({{ this.vendor == text }})"], []),
        ([], ["no_assertions"]),
        (["@assert({{ this.n > 0 }})"], ["misplaced_assertion"]),
        (["@@assert({{ this.tax == null }})"], [UNDEFINED, NEVER]),
        (["@@assert({{ this.n > 5 }})", "@@assert({{ this.n < 2 }})"], [NEVER]),
        (["@@check(odd, {{ this.n > 5 and this.n < 2 }})"], [NEVER]),
        (["@@assert({{ _.checks.big }})", "@@check(big, {{ this.n > 5 }})"], [UNDEFINED]),
        (
            [
                "@@check(big, {{ this.n > 5 }})",
                "@@check(small, {{ this.n < 2 }})",
                "@@assert({{ _.checks.big or _.checks.small }})",
            ],
            [],
        ),
    ],
)
def test_hand_written_test_blocks_are_audited(lines, expected):
    findings = found(tests=blocks(*lines))
    assert sorted(finding.code for finding in findings) == expected
    assert all(one.case == "Mine" and one.where.file.endswith("main.baml") for one in findings)


def test_a_block_for_another_function_is_left_alone():
    assert codes(tests=blocks("@@assert({{ this == 1 }})", function="Other")) == []


def test_an_assertion_that_no_known_answer_fails_is_no_label():
    unproved = case("this.summary|trim == this.summary")
    assert sorted(finding.code for finding in audit(signature(), [unproved], SharedRules())) == [
        "unlabelled",
        "vacuity_unknown",
    ]
