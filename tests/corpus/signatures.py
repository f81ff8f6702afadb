"""Signatures for the corpus tests, and a short way to read one file."""

from noworse.core.shapes import (
    ClassDef,
    EnumDef,
    EnumValue,
    Field,
    ListOf,
    MapOf,
    Named,
    OneOf,
    Scalar,
    Signature,
)
from noworse.testgen.corpus.read import read_corpus

STRING, INT, FLOAT, BOOL, NULL = map(Scalar, ("string", "int", "float", "bool", "null"))


def optional(shape):
    return OneOf((shape, NULL))


def record(name, /, **fields):
    return ClassDef(name, tuple(Field(key, shape) for key, shape in fields.items()))


def signature(result, *definitions, **parameters):
    named = {definition.name: definition for definition in definitions}
    return Signature("F", parameters or {"text": STRING}, result, named)


KIND = EnumDef("Kind", (EnumValue("Travel"), EnumValue("OfficeSupplies", "office")))
EXPENSE = signature(
    Named("Expense"),
    KIND,
    record("Vendor", name=STRING, city=optional(STRING)),
    record("Item", name=STRING, price=FLOAT),
    record(
        "Expense",
        merchant=STRING,
        total=FLOAT,
        tax=optional(FLOAT),
        guests=INT,
        paid=BOOL,
        kind=Named("Kind"),
        vendor=Named("Vendor"),
        items=ListOf(Named("Item")),
        rates=MapOf(STRING, FLOAT),
    ),
    receipt=STRING,
)
CLASSIFY = signature(Named("Kind"), KIND)
CHAT = Signature(
    "refund",
    {"messages": ListOf(Scalar("any"))},
    Named("ChatReply"),
    {
        "ChatReply": record("ChatReply", text=STRING, calls=ListOf(Scalar("any"))),
        "get_order": record("get_order", order_id=STRING),
    },
    tools=True,
)


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(path, content, of=EXPENSE, **options):
    return read_corpus([save(path, content)], of, **options)
