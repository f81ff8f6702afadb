import re
from pathlib import Path

from noworse.baml.project import Project
from noworse.core.cases import WHOLE, SharedRules
from noworse.testgen.blocks.write import Suite, generated_tests, shards
from tests.blocks.cases import case

SOURCE = 'function F(t: string) -> string {\n client "openai/m"\n prompt #"{{ t }}"#\n}\n'
FOLDER = Path("baml_src")


def suite(cases, name="m"):
    signature = Project(FOLDER, {"main.baml": SOURCE}).function("F").signature
    return Suite(name, signature, cases, SharedRules())


def labelled(id, **fields):
    return case(id, {"t": f"text {id}"}, expect={WHOLE: "a"}, **fields)


def names(blocks):
    return re.findall(r"^test (\w+)", blocks.text, re.MULTILINE)


def test_at_most_300_cases_are_written_and_the_file_says_what_it_left_out():
    blocks = generated_tests([suite([labelled(n) for n in range(1000)])], FOLDER)
    assert len(names(blocks)) == blocks.count == 300
    assert "// Cases left out: 700 past the limit of 300." in blocks.text
    assert [each.code for each in blocks.findings] == ["tests_left_out"]


def test_critical_cases_get_in_first_and_unlabelled_ones_last():
    cases = [case("bare", {"t": ""}), labelled("a"), labelled("b"), labelled("c", critical=True)]
    assert names(generated_tests([suite(cases)], FOLDER, limit=2)) == ["m_a", "m_c"]


def test_migrations_share_the_limit():
    suites = [suite([labelled(n) for n in range(5)], name) for name in "ab"]
    assert names(generated_tests(suites, FOLDER, limit=4)) == ["a_0", "a_1", "b_0", "b_1"]


def test_text_from_production_logs_is_never_shipped_even_if_critical():
    blocks = generated_tests([suite([labelled("secret", imported=True, critical=True)])], FOLDER)
    assert "secret" not in blocks.text
    assert "1 imported from logs" in blocks.text


def test_any_id_gives_a_name_that_compiles_and_is_not_taken():
    ids = ["a-b", "a.b", "a_b_2", "é", "ü", "x\n}\ntest y {", "own"]
    blocks = generated_tests([suite([labelled(id) for id in ids], "7")], FOLDER, ["n7_own"])
    project = Project(FOLDER, {"main.baml": SOURCE, "tests.baml": blocks.text})
    found = [test.name for test in project.tests]
    assert len(set(found)) == len(ids)
    assert all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) for name in found)
    assert "n7_own" not in found


def test_shards_hold_every_case_once():
    cases = [labelled(n, imported=n == 3) for n in range(5)]
    files = list(shards([suite(cases)], map(Path, "abcdef"), size=2))
    assert [names(blocks) for _, blocks in files] == [["m_0", "m_1"], ["m_2", "m_3"], ["m_4"]]
