"""A result type with one of everything, and the shortest way to a case or a signature."""

from functools import cache
from pathlib import Path

from noworse.baml.project import Project
from noworse.core.cases import Case, Expression
from noworse.core.digest import digest
from noworse.core.errors import Where

TYPES = """
enum Kind {
  Bill @alias("invoice")
  Memo
  Ticket
}
class Item {
  name string
  price float
}
class Card {
  method "card"
  last4 string
}
class Cash {
  method "cash"
  change int
}
class Note {
  text string
  reply Note?
}
class Receipt {
  vendor string
  summary string
  total float
  tax float?
  n int
  paid bool
  kind Kind
  items Item[]
  tags string[]
  counts map<string, int>
  payment Card | Cash
  note Note?
}
"""

RECEIPT = {
    "vendor": "Acme",
    "summary": "The customer bought some tea and paid for it in cash.",
    "total": 12.5,
    "tax": None,
    "n": 3,
    "paid": True,
    "kind": "Bill",
    "items": [{"name": "tea", "price": 2.5}, {"name": "cup", "price": 10.0}],
    "tags": ["eu", "food"],
    "counts": {"tea": 1},
    "payment": {"method": "cash", "change": 0},
    "note": None,
}


def project(types=TYPES, result="Receipt", tests=""):
    function = f'function Read(text: string) -> {result} {{\n client "openai/m"\n prompt #"x"#\n}}'
    return Project(Path("baml_src"), {"main.baml": f"{types}\n{function}\n{tests}"})


@cache
def signature(types=TYPES, result="Receipt"):
    return project(types, result).functions["Read"].signature


def rules(*sources):
    return tuple(Expression(f"rule{at}", source) for at, source in enumerate(sources, 1))


def case(*sources, id="one", text=None, **fields):
    arguments = {"text": text or id}
    fields.setdefault("assertions", rules(*sources))
    where = Where("cases.jsonl", 1)
    return Case(id=id, input=arguments, digest=digest(arguments), where=where, **fields)
