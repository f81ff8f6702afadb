import json
import random
from concurrent.futures import ThreadPoolExecutor

import minijinja
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from noworse.baml.runtime import Runtime, Unparseable
from noworse.testgen.assertions.expressions import EvaluationError, compiled, holds
from noworse.testgen.assertions.parser import parse
from noworse.testgen.assertions.syntax import Malformed
from testkit import random_suites
from testkit.receipts import RECEIPT, TYPES, project


def ours(source, value):
    try:
        # In a type's own constraint, unlike in a test, printing nothing is an error.
        return "error" if holds(f'({source})|string == ""', value) else holds(source, value)
    except EvaluationError:
        return "error"


def bamls(source, value):
    checked = f"type Checked = Receipt @check(it, {{{{ {source} }}}})"
    types = TYPES.replace('@alias("invoice")', "") + checked
    runtime = Runtime(project(types, "Checked"), "Read", "openai/m", {"OPENAI_API_KEY": "unused"})
    try:
        return runtime.parse(json.dumps(value))["checks"]["it"]["status"] == "succeeded"
    except Unparseable:
        return "error"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("this.tax == null", False),
        ("this.tax != null", True),
        ("this.typo == null", True),
        ("this.tax is none", True),
        ("this.tax is null", "error"),
        ("this.tax < 0", True),
        ("this.tax + 1 > 0", "error"),
        ("this.tax|length > 0", "error"),
        ('this.tax|string == "none"', True),
        ("this.typo.deeper == 1", "error"),
        ("this.n", "error"),
        ("1 < this.n < 2", True),
        ("0.1 + 0.2 == 0.3", False),
        ("3 / 0 > 1", True),
        ("7 % -3 == 1 and 2.5|round == 3", True),
        ('this.kind == "Bill"', True),
        ("this.tags.length == 2", False),
        ("this.counts.items is defined", False),
        ('this.vendor|regex_match("^\\w+$")', True),
        ('this.vendor|regex_match("(?=A)")', False),
        ('this.tax|regex_match("one")', True),
        ('this.tags|map("regex_match", "o")|list == [false, true]', True),
        ("this.tags|sum == 0", True),
        ('[1.0, 2.0]|sum|string == "3"', True),
        ("[true, 2]|sum == 3", True),
        ('"a\\nb"|length == 4', True),
        ('this.vendor|split("c")|length == 2', "error"),
        ('this.tags|string == \'["eu", "food"]\'', True),
        ('this.summary.count("a") == 4 and this.tags.count("eu") == 1', True),
        ('"-" * 3 == "---"', True),
        ("this.n > 0 && this.n < 5", "error"),
        ("this.tags.0 == 1", "error"),
    ],
)
def test_bamls_surprises_are_ours_too(source, expected):
    assert (ours(source, RECEIPT), bamls(source, RECEIPT)) == (expected, expected)


@settings(max_examples=500)
@given(st.integers(0, 2**32))
def test_any_assertion_gives_what_bamls_own_evaluator_gives(seed):
    chance = random.Random(seed)
    value, source = (
        random_suites.receipt(chance),
        random_suites.assertion(chance).replace("_.result", "this"),
    )
    assert ours(source, value) == bamls(source, value), source


TOKENS = """a b 1 2.5 1e2 0x1f 1_0 "x" 'y' true none ( ) ( ) [ ] [ ] { } , : . | is not in and or if
    else == != < >= + - / // % ** ~ abs length default odd eq = && ! 1. 1e""".split()  # noqa: SIM905


def test_the_parser_reads_token_soup_as_the_engine_does():
    chance, engine, agreed = random.Random(0), minijinja.Environment(), 0
    for _ in range(30_000):
        source = " ".join(chance.choices(TOKENS, k=chance.randint(1, 7)))
        try:
            parse(source)
        except Malformed as error:
            # The engine lets a call of a number pass, as long as it is never reached.
            if "`(` is out of place" in str(error):
                continue
            with pytest.raises(minijinja.TemplateError):
                engine.render_str(f"{{{{ {source} }}}}", a=3, b=2)
            continue
        try:
            mine = compiled(source).plain_value({"a": 3, "b": 2})
        except EvaluationError:
            continue
        theirs = json.loads(engine.eval_expr(f"({source})|tojson|string", a=3, b=2))
        assert mine is None or (mine or [None]) == [theirs], source
        agreed += 1
    assert agreed > 500


@settings(max_examples=500)
@given(st.text() | st.lists(st.sampled_from(TOKENS)).map("".join))
def test_any_text_gives_a_truth_value_or_an_evaluation_error(source):
    assert ours(source, RECEIPT) in (True, False, "error")


@given(st.text(), st.text())
def test_an_answer_is_data_whatever_it_holds(key, text):
    text += '" %}{{ 1 }}\\'
    assert holds(
        "this.values()|first == text and this|first == key", {key: text}, key=key, text=text
    )
    assert holds("this|length == n", text, n=len(text))


@pytest.mark.parametrize(
    "source",
    [
        '("ab" * 999999999)|length > 0',
        "(this.vendor * this.n)|length > 0",
        "([1] * 10 ** 12)|list|length > 0",
        "range(10 ** 9)|list|length > 0",
        'range(100000)|join(range(100000)|join(""))|length > 0',
        'range(100000)|select("in", range(100000)|list)|list|length > 0',
        "this.summary" + '|replace("", this.summary)' * 8 + "|length > 0",
        'this.summary.replace("", "a" * 999999, 999)|length > 0',
        "this.summary" + "|tojson" * 40 + "|length > 0",
        "this.vendor|indent(9999999999, true)|length > 0",
        "this.tags|batch(9999999999, 0)|list|length > 0",
        "this.tags|slice(9999999999)|list|length > 0",
        '"%9999999999d"|format(1)|length > 0',
        'this.tags|map("indent", 9999999999, true)|list|length > 0',
        "(" * 5000 + "true" + ")" * 5000,
        "not " * 5000 + "true",
        "true and " * 5000 + "true",
        "this" + ".a" * 5000,
        "1" * 5000 + " > 0",
    ],
    ids=lambda source: source[:40],
)
def test_an_assertion_that_could_exhaust_the_machine_is_an_error(source):
    with pytest.raises(EvaluationError):
        holds(source, RECEIPT)


def test_ordinary_work_on_a_long_answer_is_allowed():
    answer = {"text": "word " * 100_000, "files": [{"format": "pdf"}] * 10_000}
    assert holds('this.text|replace(" ", "")|lower|split|join(" ")|length == 400000', answer)
    assert holds('this.files|map(attribute="format")|unique|list == ["pdf"]', answer)
    assert holds(" or ".join(f"this == {number}" for number in range(500)), 499)


def test_no_pattern_backtracks_and_counting_nothing_ends():
    assert not holds('this|regex_match("^(a+)+$")', "a" * 50_000 + "!")
    assert holds('this.count("") == 4', "abc")


def test_an_assertion_reaches_neither_python_nor_the_environment():
    assert holds("this.__class__ is undefined and this.clear is undefined and env is undefined", {})
    for source in ("this.clear()", "debug()", "true }}{% include 'x' %}{{ true"):
        with pytest.raises(Malformed):
            holds(source, {})


def test_a_panic_in_the_engine_spoils_no_later_assertion():
    with pytest.raises(EvaluationError):
        holds("this is divisibleby 0", 5)
    assert holds("this is divisibleby 5", 5)


def test_threads_can_evaluate_at_once():
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda n: holds('this|regex_match("7$")', n), range(2000))
    assert sum(found) == 200


@pytest.mark.parametrize(
    ("source", "fix"),
    [
        ('a == "x  &&"&&!b || c', '`a == "x  &&" and not b or c`'),
        ("a === 1", "`a == 1`"),
        ('a|map(attribute="b") = 1', '`a|map(attribute="b") == 1`'),
        ("{{ a }}", "Remove the braces"),
        ('a == "say \\"hi\\" now"', "backslash escapes nothing"),
    ],
)
def test_a_habit_from_another_language_gets_its_translation(source, fix):
    with pytest.raises(Malformed) as raised:
        parse(source)
    assert fix in raised.value.fix
