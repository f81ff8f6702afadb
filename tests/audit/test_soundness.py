"""No false refusal: requirements are written around a real answer, so z3 must not refute them."""

import json
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from noworse.baml.runtime import Runtime, Unparseable
from noworse.core.cases import SchemaRule, SharedRules
from noworse.testgen.assertions.expressions import EvaluationError, holds
from noworse.testgen.assertions.requirements import Conflict, expectations
from noworse.testgen.assertions.variants import unwrapped
from noworse.testgen.satisfiability.solver import SolverQuery
from noworse.testgen.scoring import Scorer
from testkit import random_suites
from testkit.receipts import case, project, rules, signature
from tests.audit.findings import found

chances = st.integers(0, 2**32).map(random.Random)


def is_refuted(scorer, demands, broken=False):
    problem = SolverQuery(scorer.matching, demands, {}, broken=broken, seconds=0.5)
    return isinstance(problem.solve(), Conflict)


@settings(max_examples=150)
@given(chances)
def test_requirements_that_a_real_answer_meets_are_never_refuted(chance):
    one = random_suites.passing_case(chance, random_suites.receipt(chance))
    scorer = Scorer(signature(), SharedRules(random_suites.match(chance)))
    assert not is_refuted(scorer, [*expectations(one), *one.assertions])


@settings(max_examples=150)
@given(chances)
def test_an_assertion_that_a_real_answer_fails_is_never_proved_vacuous(chance):
    failing = rules(f"not ({random_suites.true_assertion(chance, random_suites.receipt(chance))})")
    assert not is_refuted(Scorer(signature(), SharedRules()), failing, broken=True)


PATTERN_PIECES = (
    r"a b A é . \d \w \W \s [ab] [^a] [^\d] [à-ü] (a|b) (?:ab|) * + ? {2} {1,} {0,2} | ^ $"
)


@settings(max_examples=150)
@given(chances)
def test_a_pattern_means_to_z3_what_it_means_to_baml(chance):
    pieces = chance.choices(PATTERN_PIECES.split(), k=chance.randint(1, 4))
    pattern = chance.choice(["", "(?i)"]) + chance.choice(["{}", "^{}$"]).format("".join(pieces))
    text = "".join(chance.choices("abAB1٣éÉ \n", k=chance.randint(0, 3)))
    search = f'this|regex_match("{pattern}")'
    # Comparing with the text itself would hand the question to the real engine.
    spelled = f'this.startswith("{text}") and this|length == {len(text)}'
    demands = rules(search if holds(search, text) else f"not {search}", spelled)
    assert not is_refuted(Scorer(signature("", "string"), SharedRules()), demands)


KEYWORDS = [
    *({"type": kind} for kind in ("string", "integer", "number", "array", ["null", "object"])),
    *({"minimum": 1}, {"exclusiveMaximum": 3}, {"minLength": 2}, {"maxItems": 1}),
    *({"enum": ["tea", None]}, {"const": "Bill"}, {"pattern": "^[a-z]"}, {"pattern": "^(?!A)"}),
    *({"required": ["tea"]}, {"additionalProperties": False}, {"not": {"type": "null"}}),
]


def schema(chance, depth=0):
    own = dict(pair for _ in range(2) for pair in chance.choice([*KEYWORDS, {}, {}]).items())
    if depth == 2:
        return own
    parts = [schema(chance, depth + 1) for _ in range(2)]
    return own | chance.choice([{}, {"items": parts[0]}, {"anyOf": parts}, {"oneOf": parts}])


@settings(max_examples=150)
@given(chances)
def test_a_schema_means_to_z3_what_it_means_to_the_validator(chance):
    answer, scorer = random_suites.receipt(chance), Scorer(signature(), SharedRules())
    field = chance.choice(sorted(answer))
    rule = SchemaRule("shape", {"properties": {field: schema(chance)}})
    if scorer.meets([rule], {}, answer):
        assert not is_refuted(scorer, [rule, *expectations(case(expect={field: answer[field]}))])
    else:
        assert not is_refuted(scorer, [rule], broken=True)


SCALARS = {
    "int": [0, 3],
    "float": [2.5],
    "string": ["a", ""],
    "bool": [True],
    '"x"': ["x"],
    "Size": ["S"],
}
MARKS = ["", "", "", " @check(c, {{ this|string|length > 1 }})", " @assert({{ this != 3 }})"]


def typed_value(chance, classes, depth=0):
    """A type as BAML writes it, and a value for it."""
    kind = chance.choice(
        ["scalar", "list", "map", "optional", "union", "class"][: 1 if depth > 2 else 6]
    )
    if kind == "scalar":
        name = chance.choice(sorted(SCALARS))
        return name, chance.choice(SCALARS[name])
    (first, value), (second, other) = (typed_value(chance, classes, depth + 1) for _ in range(2))
    if kind == "class":
        name, whole = f"C{len(classes)}", chance.choice(MARKS).replace("@", "@@")
        fields = f"a {first}{chance.choice(MARKS)}\n value {second}{chance.choice(MARKS)}"
        classes.append(f"class {name} {{\n {fields}\n next {name}?\n{whole}\n}}")
        return name, {"a": value, "value": other}
    return {
        "list": (f"({first})[]", [value] * chance.randrange(3)),
        "map": (f"map<string, {first}>", {"a": value}),
        "optional": (f"({first} | null)", chance.choice([value, None])),
        "union": (f"({first} | {second})", chance.choice([value, other])),
    }[kind]


def facts(path, value):
    """Assertions that spell out a value."""
    if isinstance(value, dict):
        yield f"{path} is mapping and {path}|length == {len(value)}"
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from facts(f"{path}[{json.dumps(key)}]", item) if key != "checks" else ()
    else:
        yield f"{path} == {'none' if value is None else json.dumps(value)}"


@settings(max_examples=150)
@given(chances)
def test_whatever_baml_returns_for_any_type_can_be_demanded(chance):
    classes = []
    result, reply = typed_value(chance, classes)
    made = project("\n".join(["enum Size {\n S\n L\n}", *classes]), result)
    try:
        answer = Runtime(made, "Read", "openai/m", {"OPENAI_API_KEY": "unused"}).parse(
            json.dumps(reply)
        )
        sources = [fact for fact in facts("this", answer) if holds(fact, answer)][:12]
    except (Unparseable, EvaluationError):
        return
    one, of = case(*sources, expect={"": unwrapped(answer)}), made.functions["Read"].signature
    scorer = Scorer(of, SharedRules())
    assert scorer.score(one, answer, 1) == ()
    assert [finding for finding in found(one, of=of) if finding.severity == "error"] == []
    assert not is_refuted(scorer, [*expectations(one), *one.assertions])
