"""Random receipts, assertions about them, and suites that a known answer passes."""

from noworse.testgen.assertions.expressions import EvaluationError, holds
from testkit.receipts import case

WORDS = ["", "tea", "Tea", "Acme", "acme", " Acme ", "a b", "12", "٣", "é", "ß", "true", "Bill"]
NUMBERS = [0, 1, 2, 3, -1, -7, 10, 0.1, 0.2, 0.3, 2.5, -2.5, 12.5, 1.0]
PATTERNS = [
    *("^\\d+$", "^[a-z]+$", "e", "^A|a$", "(?i)^tea$", "\\s", "^\\w{2,4}$", "[^a-z]", "^$", "^.$"),
    *("(?=a)", "\\btea\\b", "^(a|T)e?a*", "^\\D", "[[:upper:]]", "^[à-ü]", "(?i)É", "^\\p{L}{0,}$"),
]
TEXTS = [
    *("this.vendor", "this.kind", "this.tags[0]", "this.items[0].name", "this.payment.method"),
    *("this.summary", "this.tags|first", "this.tags[-1]", "this.vendor[1]", "this.tags|last"),
]
FIGURES = [
    *("this.total", "this.tax", "this.n", "this.items[1].price", 'this.counts["tea"]'),
    *("this.payment.change", "_.result.n", 'this.items|map(attribute="price")|sum'),
]
LISTS = [
    *("this.tags", 'this.items|map(attribute="name")|list', "this.items", "this.counts"),
    *('this.items|selectattr("price", "gt", 1)|list', "this.tags|unique", "this.tags|sort"),
    *('this.items|map(attribute="price")', "this.tags[1:]"),
]
OTHERS = ["this.paid", "this.note", "this.note.reply", "this.note.text", "this.payment", "none"]
TESTS = ["none", "defined", "string", "number", "integer", "float", "mapping", "odd", "true"]


def receipt(random):
    pick = random.choice

    def several(make):
        return [make() for _ in range(random.randrange(4))]

    def note():
        return {"text": pick(WORDS), "reply": note()} if random.random() < 0.5 else None

    card, cash = (
        {"method": "card", "last4": pick(WORDS)},
        {"method": "cash", "change": pick([0, 3])},
    )
    return {
        "vendor": pick(WORDS),
        "summary": pick(WORDS),
        "total": float(pick(NUMBERS)),
        "tax": pick([None, float(pick(NUMBERS))]),
        "n": int(pick(NUMBERS)),
        "paid": pick([True, False]),
        "kind": pick(["Bill", "Memo", "Ticket"]),
        "items": several(lambda: {"name": pick(WORDS), "price": float(pick(NUMBERS))}),
        "tags": several(lambda: pick(WORDS)),
        "counts": dict(several(lambda: (pick(["tea", "Acme", "12"]), int(pick(NUMBERS))))),
        "payment": pick([card, cash]),
        "note": note(),
    }


GRAMMAR = {
    "C": [
        *("N R N", "N R N", "N R #", "N R #", "T == T", "T == W", "T != W", "T R T", "A R A"),
        *("W in T", "T in [W, W]", "W in L", "A in A", "N not in [#, #]", "L == [W]", "L != []"),
        *("(A) is K", "(A) is not K", "(T)|regex_match(P)", "(T).startswith(W)", "N R N R N"),
        *("(T) is endingwith(W)", "(C and C)", "(C or C)", "not (C)", "((C) if A else C)", "not A"),
        *("(A and C)", "(A or C)"),
    ],
    "N": [
        *("F", "F", "F", "F", "#", "(N O N)", "(N O #)", "(T)|length", "(L)|length", "(N)|abs"),
        *("(N)|round", "-(N)", "(N)|default(#)", "(N)|int", "(L)|max", "(N or #)"),
    ],
    "T": [
        *("S", "S", "S", "S", "W", "(T)|lower", "(T).upper()", "(T)|trim", "(T ~ T)"),
        *("(L)|join(W)", "(A)|string", "(T)|replace(W, W)"),
    ],
    "A": ["N", "T", "L", "X", "X", "true", "(C)"],
}
LEAVES = {
    "R": ["==", "!=", "<", "<=", ">", ">="],
    "O": ["+", "-", "*", "/", "//", "%"],
    "#": [str(number) for number in NUMBERS],
    "W": [f'"{word}"' for word in WORDS],
    "P": [f'"{pattern}"' for pattern in PATTERNS],
    "S": TEXTS,
    "F": FIGURES,
    "L": LISTS,
    "X": OTHERS,
    "K": TESTS,
}


def assertion(random, symbol="C", depth=0):
    if symbol in LEAVES:
        return random.choice(LEAVES[symbol])
    if symbol not in GRAMMAR:
        return symbol
    rule = random.choice(GRAMMAR[symbol][: 4 if depth > 2 else None])
    return "".join(assertion(random, part, depth + 1) for part in rule)


def true_assertion(random, answer):
    while True:
        source = assertion(random)
        try:
            return source if holds(source, answer) else f"not ({source})"
        except EvaluationError:
            continue


def passing_case(random, answer):
    sources = [true_assertion(random, answer) for _ in range(random.randint(1, 3))]
    fields = random.sample(sorted(answer), random.choice([0, 1, 2, 4, len(answer)]))
    return case(*sources, expect={field: answer[field] for field in fields})


def match(random):
    options = {"vendor": "loose", "total": 0.01, "tags": "unordered", "items": "unordered"}
    options |= {"n": "ignore", "items.name": "ignore"}
    return dict(random.sample(sorted(options.items()), random.randrange(4)))
