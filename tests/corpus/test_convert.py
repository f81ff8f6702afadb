from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from noworse.core.errors import InputError, Where
from noworse.core.shapes import AliasDef, Constant, EnumDef, EnumValue, ListOf, MapOf, Named, OneOf
from noworse.files.yaml_tree import Unquoted
from noworse.testgen.corpus.convert import Converter
from noworse.testgen.corpus.read import make_case
from noworse.testgen.corpus.records import KEYS
from noworse.testgen.corpus.references import References
from noworse.testgen.corpus.scalars import Marks, Mismatch
from tests.corpus import signatures
from tests.corpus.signatures import BOOL, CHAT, EXPENSE, FLOAT, INT, STRING, optional, record

TYPES = signatures.signature(
    STRING,
    signatures.KIND,
    EnumDef("Grade", (EnumValue("A"), EnumValue("Ab"), EnumValue("AB"))),
    record("Mail", tool=Constant("mail"), to=STRING),
    record("Dial", tool=Constant("dial"), to=INT),
    record("Tree", size=INT, children=optional(ListOf(Named("Tree")))),
    AliasDef("Json", OneOf((INT, STRING, ListOf(Named("Json")), MapOf(STRING, Named("Json"))))),
)
TOOL = OneOf((Named("Mail"), Named("Dial")))


def converted(value, shape):
    try:
        return Converter(TYPES, References(Path()), Marks()).compile(shape)(value)
    except Mismatch as mismatch:
        raise mismatch.at(Where("f")) from None


@pytest.mark.parametrize(
    ("value", "shape", "expected"),
    [
        (Unquoted("007"), STRING, "007"),
        (Unquoted("007"), INT, 7),
        (Unquoted("null"), STRING, "null"),
        (Unquoted("null"), optional(STRING), None),
        ("null", optional(STRING), "null"),
        (12345, STRING, "12345"),
        (5.0, INT, 5),
        (5, FLOAT, 5.0),
        ("9007199254740993", INT, 9007199254740993),
        ("(1’234.50)", FLOAT, -1234.5),
        ("−12,5 €", FLOAT, -12.5),
        ("1,23,456", INT, 123456),
        ("No", BOOL, False),
        ("office", Named("Kind"), "OfficeSupplies"),
        (Unquoted("7"), OneOf((STRING, INT)), 7),
        (Unquoted("007"), OneOf((INT, STRING)), "007"),
        ("7", OneOf((INT, STRING)), "7"),
        (["7"], OneOf((ListOf(INT), ListOf(STRING))), ["7"]),
        (Unquoted("3"), OneOf((Constant(3), Constant("x"))), 3),
        ({"tool": "dial", "to": "5"}, TOOL, {"tool": "dial", "to": 5}),
        ({"tool": "mail", "to": 5}, TOOL, {"tool": "mail", "to": "5"}),
        (
            {"size": "1", "children": [{"size": "2"}]},
            Named("Tree"),
            {"size": 1, "children": [{"size": 2}]},
        ),
        ({"a": [Unquoted("1"), "1"]}, Named("Json"), {"a": [1, "1"]}),
    ],
)
def test_the_declared_type_decides_what_a_value_is(value, shape, expected):
    assert repr(converted(value, shape)) == repr(expected)


@pytest.mark.parametrize(
    ("value", "shape"),
    [
        (True, INT),
        (2**63, INT),
        ("1e400", FLOAT),
        ("nan", FLOAT),
        ("1_000", INT),
        ("1,2,3", FLOAT),
        ("12 34", INT),
        (2, BOOL),
        (None, STRING),
        ("ab", Named("Grade")),
        ("A-", Named("Grade")),
        ({"size": 1, "leaves": 2}, Named("Tree")),
    ],
)
def test_a_value_that_its_type_cannot_take_is_refused(value, shape):
    with pytest.raises(InputError):
        converted(value, shape)


@settings(derandomize=True, deadline=None)
@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "'."]))
def test_an_amount_reads_the_same_in_every_convention(cents, marks):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert converted(text, FLOAT) == cents / 100


NAMES = [*KEYS, "receipt", "total", "items", "vendor", "type", "path", "value", "ref", "calls"]
NAMES += ["name", "args", "result", "messages", "role", "content", "schema_ref", "", "a.0"]
WORDS = ["schema", "python", "field_equals", "user", "x", "", "1", "\0", Unquoted("null")]
JUNK = st.recursive(
    st.sampled_from([None, True, 1, 10**400, 1.5, *WORDS]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=3)
    ),
    max_leaves=6,
)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from(KEYS), JUNK, max_size=2), st.sampled_from([EXPENSE, CHAT]))
def test_any_record_gives_a_case_or_a_message(junk, of):
    with suppress(InputError):
        assert make_case({"input": "a"} | junk, of, Where("f")).input.keys() == of.parameters.keys()
