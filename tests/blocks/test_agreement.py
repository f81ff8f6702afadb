"""The gate and `baml-cli test` reach the same result for the same answer."""

import json
from unicodedata import normalize

import pytest
from hypothesis import given
from hypothesis import strategies as st

from noworse.baml.project import GENERATED_TESTS
from noworse.baml.runtime import Runtime
from noworse.core.cases import WHOLE, Expression, PythonRule, SharedRules
from noworse.core.overlap import Overlap
from noworse.testgen.scoring import Scorer
from tests.blocks.cases import batches, case, texts

FUNCTION = 'function F(answer: string) -> %s {\n client Echo\n prompt #"{{ answer }}"#\n}\n'
RECEIPT = """
enum Kind {
  Meal
  Taxi
}
class Item {
  name string
  price float @check(positive, {{ this > 0 }})
}
class Shop {
  name string
  open bool?
  @@check(named, {{ this.name != "" }})
}
class Receipt {
  note string
  kind Kind @check(meal, {{ this == "Meal" }})
  count int
  tax float?
  tip (int @check(small, {{ this < 2 }}))?
  either int | string[]
  shop Shop?
  tags string[]
  items Item[]
  rates map<string, float>
}
""" + (FUNCTION % "Receipt")

words = st.sampled_from(["a", "A", " a", "a b", "ab", "É", "é", "'\"", "a\nb", "}}", "\\", ""])
prices = st.sampled_from([-1.0, 1.0, 1.01, 1.02, 1.03, 1e-7])
items = st.fixed_dictionaries({"name": st.sampled_from(["a", "A", "b"]), "price": prices})
FIELDS = {
    "note": words,
    "kind": st.sampled_from(["Meal", "Taxi"]),
    "count": st.integers(-1, 1),
    "tax": st.none() | prices,
    "tip": st.none() | st.integers(1, 2),
    "either": st.integers(0, 1) | st.lists(words, min_size=2, max_size=2),
    "shop": st.none() | st.fixed_dictionaries({"name": words, "open": st.none() | st.booleans()}),
    "tags": st.lists(words, max_size=3),
    "items": st.lists(items, max_size=3),
    "rates": st.dictionaries(st.sampled_from(["a", "b c", "0"]), prices, max_size=2),
}
PATHS = FIELDS | {"shop.name": words, "items.1.price": prices, "rates.0": prices, "either.0": words}
IGNORING = {"shop": "ignore", "items": "unordered", "items.name": "ignore", "note": "ignore"}
LOOSENED = {
    **dict.fromkeys(("note", "shop", "items.name", "either"), "loose"),
    **dict.fromkeys(("tax", "items.price", "rates"), 0.01),
    **dict.fromkeys(("tags", "items"), "unordered"),
}
OVERLAPPING = {"this": Overlap(0.6), "items": Overlap(0.5), "items.price": 0.01}


@st.composite
def answers_with_outcomes(draw):
    answer = draw(st.fixed_dictionaries(FIELDS))

    def near(path):
        actual = answer.get(path)
        similar = st.permutations(actual) if isinstance(actual, list) else st.just(actual)
        return draw(similar | PATHS[path])

    def outcome():
        return {
            p: near(p) for p in draw(st.lists(st.sampled_from(list(PATHS)), min_size=1, max_size=2))
        }

    return answer, outcome(), tuple(outcome() for _ in range(draw(st.integers(0, 1))))


def verdicts(lab, source, cases, shared_rules):
    """Checks that both judges agree, and gives what they said."""
    project = lab.project(source)
    assert lab.write(project, cases, shared_rules).findings == ()
    runtime, scorer = (
        Runtime(project, "F", "Echo", {}),
        Scorer(project.functions["F"].signature, shared_rules),
    )
    gate = {c.id: not scorer.score(c, runtime.parse(c.input["answer"]), ms=1) for c in cases}
    blocks = lab.run()
    assert [c for c in cases if blocks[c.id] != gate[c.id]] == []
    return list(gate.values())


def answered(number, answer, **fields):
    return case(number, {"answer": json.dumps(answer)}, **fields)


@pytest.mark.parametrize(
    "match", [{}, LOOSENED, {"this": "loose", "tags": "unordered"}, IGNORING, OVERLAPPING]
)
@batches
@given(st.lists(answers_with_outcomes(), min_size=50, max_size=50))
def test_expect_match_and_also_accept_are_judged_alike(lab, match, samples):
    cases = [
        answered(number, answer, expect=expect, also_accept=others)
        for number, (answer, expect, others) in enumerate(samples)
    ]
    answer = samples[0][0]
    cases += [
        answered("right", answer, expect=answer),
        answered("wrong", answer, expect={"tip": 9}),
    ]
    assert verdicts(lab, RECEIPT, cases, SharedRules(match))[-2:] == [True, False]


@pytest.mark.parametrize("match", ["exact", "loose"])
@batches
@given(st.lists(texts, min_size=25, max_size=25))
def test_any_expected_text_is_told_from_a_different_one(lab, match, samples):
    pairs = [(f"<{text}{tail}>", f"<{text}>") for text in samples for tail in ("", "x")]
    cases = [case(n, {"answer": a}, expect={WHOLE: e}) for n, (a, e) in enumerate(pairs)]
    assert (
        verdicts(lab, FUNCTION % "string", cases, SharedRules({"this": match}))
        == [True, False] * 25
    )


def test_unordered_items_must_pair_off_one_to_one(lab):
    shared_rules = SharedRules({"this": "unordered", "*": 1.0})
    pairs = [([1, 3], [2, 0]), ([1, 9], [0, 2]), ([5, 5, 9], [9, 5, 9]), ([9, 5, 5], [5, 9, 5])]
    cases = [answered(n, a, expect={WHOLE: e}) for n, (a, e) in enumerate(pairs)]
    assert verdicts(lab, FUNCTION % "float[]", cases, shared_rules) == [True, False, False, True]


def test_an_overlap_counts_the_most_pairs_that_there_can_be(lab):
    shared_rules = SharedRules({"this": Overlap(0.6), "*": 1.0})
    pairs = [([1, 3, 20], [2, 0, 9]), ([1, 20, 30], [2, 0, 9]), ([5, 5], [5, 5, 9]), ([], [1])]
    cases = [answered(n, a, expect={WHOLE: e}) for n, (a, e) in enumerate(pairs)]
    assert verdicts(lab, FUNCTION % "float[]", cases, shared_rules) == [True, False, True, False]


def test_assertions_of_the_case_and_of_the_migration_are_judged_alike(lab):
    shared_rules = SharedRules(assertions=(Expression("is positive", "this > 0"),))
    own = (Expression("1st", 'answer|regex_match("^\\d$")\nand this != 3'),)
    cases = [answered(n, value, assertions=own) for n, value in enumerate([1, -1, 3, 12])]
    assert verdicts(lab, FUNCTION % "int", cases, shared_rules) == [True, False, False, False]


@pytest.mark.parametrize(
    "rule",
    [PythonRule("odd", "app:f"), Expression("odd", '"}}" in this'), Expression("odd", "1 +")],
)
def test_a_requirement_that_baml_cannot_run_is_reported_and_the_rest_are_kept(lab, rule):
    cases = [case(1, {"answer": "a"}, expect={WHOLE: "b"}, assertions=(rule,))]
    blocks = lab.write(lab.project(FUNCTION % "string"), cases)
    assert "`odd` is not tested" in blocks.findings[0].message
    assert "// `odd` is not tested" in blocks.text
    assert lab.run() == {"1": False}


NAMES = ["José Müller", "Nguyễn Việt", "김민준", "がっこう", "Ångström", "ΟΔΌΣ", "İzmir"]
FORMS = [
    (normalize(a, n), normalize(b, n))
    for n in NAMES
    for a in ("NFC", "NFD")
    for b in ("NFC", "NFD")
]
FORMS += [("Vi\xea\u0323t", "Vi\u1ec7t"), ("\u212b", "\xc5")]
TYPOGRAPHY = [
    ("O\u2019Brien", "O'Brien"),
    ("“Acme” \u2013 Ltd…", '"acme" - ltd...'),
    ("«oui»", "„oui“"),
    ("oﬃce ﬁle", "Office file"),
    ("\uff21\uff22\uff23\uff11", "abc1"),
    ("ｶﾞｽ", "ガス"),
    ("Donau\xaddampf\u200b", "Donaudampf"),
    ("\u22125", "-5"),
]
TYPOGRAPHY += [pair[::-1] for pair in TYPOGRAPHY]
DIFFERENT = [("José", "Jose"), ("Jose", "José"), ("10²", "102"), ("か", "が"), ("a-b", "ab")]


@pytest.mark.parametrize(("match", "typography"), [("exact", False), ("loose", True)])
def test_every_unicode_form_is_the_same_text_and_loose_folds_typography(lab, match, typography):
    pairs = FORMS + TYPOGRAPHY + DIFFERENT
    cases = [case(n, {"answer": a}, expect={WHOLE: e}) for n, (a, e) in enumerate(pairs)]
    wanted = [True] * len(FORMS) + [typography] * len(TYPOGRAPHY) + [False] * len(DIFFERENT)
    assert verdicts(lab, FUNCTION % "string", cases, SharedRules({"this": match})) == wanted


def test_the_items_of_an_unordered_list_are_the_same_in_any_form(lab):
    answers = [NAMES[::-1], [*NAMES[1:], "Jose Muller"]]
    label = [normalize("NFD", name) for name in NAMES]
    cases = [answered(n, answer, expect={WHOLE: label}) for n, answer in enumerate(answers)]
    shared_rules = SharedRules({"this": "unordered"})
    assert verdicts(lab, FUNCTION % "string[]", cases, shared_rules) == [True, False]


def test_the_keys_of_a_map_are_the_same_in_any_form(lab):
    keys = ["caf\xe9", "cafe\u0301", "cafe"]
    labels = [{WHOLE: {keys[1]: 1}}, {keys[0]: 1}]
    pairs = [({key: 1}, label) for label in labels for key in keys]
    cases = [answered(n, answer, expect=label) for n, (answer, label) in enumerate(pairs)]
    assert (
        verdicts(lab, FUNCTION % "map<string, int>", cases, SharedRules())
        == [True, True, False] * 2
    )


def test_loose_drops_invisible_characters_that_the_file_does_not_hold(lab):
    answers = [["b\u200b c", "\ufeffA\xad", "\u2060"], ["a", "", "bc"], ["ab", "", "c"]]
    source = "class R {\n  names string[]\n}\n" + FUNCTION % "R"
    cases = [
        answered(n, {"names": answer}, expect={"names": ["a", "b c", ""]})
        for n, answer in enumerate(answers)
    ]
    for match, wanted in [({"names": "unordered"}, [True, True, False]), ({}, [False] * 3)]:
        assert verdicts(lab, source, cases, SharedRules({"this": "loose"} | match)) == wanted
        assert not set("\xad\u200b\u2060\ufeff") & set((lab.folder / GENERATED_TESTS).read_text())
