"""Text in another Unicode form or typography, to the scorer and to `baml-cli test` alike."""

from unicodedata import normalize

import pytest

from noworse.core.cases import WHOLE, Rubric
from tests.blocks.cases import case
from tests.blocks.test_agreement import FUNCTION, answered, verdicts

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
    assert verdicts(lab, FUNCTION % "string", cases, Rubric({"this": match})) == wanted


def test_the_items_of_an_unordered_list_are_the_same_in_any_form(lab):
    answers = [NAMES[::-1], [*NAMES[1:], "Jose Muller"]]
    label = [normalize("NFD", name) for name in NAMES]
    cases = [answered(n, answer, expect={WHOLE: label}) for n, answer in enumerate(answers)]
    rubric = Rubric({"this": "unordered"})
    assert verdicts(lab, FUNCTION % "string[]", cases, rubric) == [True, False]


def test_the_keys_of_a_map_are_the_same_in_any_form(lab):
    keys = ["caf\xe9", "cafe\u0301", "cafe"]
    labels = [{WHOLE: {keys[1]: 1}}, {keys[0]: 1}]
    pairs = [({key: 1}, label) for label in labels for key in keys]
    cases = [answered(n, answer, expect=label) for n, (answer, label) in enumerate(pairs)]
    assert verdicts(lab, FUNCTION % "map<string, int>", cases, Rubric()) == [True, True, False] * 2
