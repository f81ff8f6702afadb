import pytest

from noworse.core.errors import InputError
from noworse.harness.plan.plans import Selection, make_plans
from noworse.testgen.corpus.edit import update_cases
from tests.logs.data_sets import plan_of, written
from tests.logs.entries import asked

SOLUTION = "She has 1,200 + 34 = <<1200+34=1234>>1,234 eggs.\n#### 1,234"


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize("name", ["expected", "expected_output", "target", "ideal", "groundTruth"])
def test_a_label_is_read_by_its_usual_names_in_an_import_and_in_a_corpus(chat, name, suffix):
    content = written([{"input": "Capital?", name: "Paris"}], suffix)
    assert chat.report(content, name=f"set.{suffix}")["unused_fields"] == {}
    assert [(c["input"], c["expect"]) for c in chat.cases] == [
        (asked("Capital?"), {"text": "Paris"})
    ]
    (case,) = plan_of(chat.project, f"cases/set.{suffix}", content).corpus
    assert (case.input, case.expect) == (asked("Capital?"), {"text": "Paris"})


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_a_logged_answer_is_no_label_and_is_named_with_every_other_unused_field(chat, suffix):
    content = written([{"question": "a", "answer": "b", "took": 3}], suffix)
    assert "Fields not used: `answer`, `took`" in chat.run(content, name=f"log.{suffix}").out
    assert "expect" not in chat.cases[0]


def test_a_tables_totals_are_no_case(chat):
    ran = chat.run("question,expected\nSum,1\nEggs?,2\nTotal,3\n\n", name="set.csv")
    assert ("looks like totals" in ran.text, len(chat.cases)) == (True, 2)


def test_the_target_of_a_logged_call_is_no_label(chat):
    report = chat.report([asked("a", model="m", target="app::llm")])
    assert (report["unused_fields"], "expect" in chat.cases[0]) == ({"target": 1}, False)


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_any_field_can_be_mapped(importing, suffix):
    content = written([{"Beleg": "Tea", "Summe": 3, "target": "x", "n": 1}], suffix)
    maps = ("--map", "Beleg=note", "--map", "Summe=total", "--map", "target=ignore")
    assert importing.report(content, *maps, name=f"set.{suffix}")["unused_fields"] == {"n": 1}
    assert [(c["input"], c["expect"]) for c in importing.cases] == [({"note": "Tea"}, {"total": 3})]


@pytest.mark.parametrize(("mapping", "said"), [("nte=note", "`nte`"), ("note=totl", "total")])
def test_a_misspelt_mapping_imports_nothing(importing, mapping, said):
    ran = importing.run([{"note": "a"}], "--map", mapping)
    assert (ran.code, said in ran.err, importing.cases) == (2, True, [])


def test_the_data_sets_of_tracers_keep_their_labels(chat):
    langsmith = {"dataset_id": "d", "inputs": {"question": "a"}, "outputs": {"answer": "1"}}
    braintrust = {"span_attributes": {"type": "eval"}, "input": "b", "expected": "2", "output": "x"}
    chat.run([langsmith, braintrust, {"input": "c", "ideal": ["3", "three"]}])
    assert [case["expect"]["text"] for case in chat.cases] == ["1", "2", "3"]
    assert chat.cases[2]["also_accept"] == [{"text": "three"}]


@pytest.mark.parametrize("suffix", ["jsonl", "yaml", "csv", "parquet"])
def test_a_worked_solution_asks_for_its_last_number(chat, suffix):
    content = written([{"question": "Eggs?", "answer": SOLUTION}], suffix)
    plan = plan_of(chat.project, f"gsm.{suffix}", content)
    replies = ["1234", "So 1200 + 34 is **$1,234.00**.", "11234", "1234 or 5", "-1234", "0.1234"]
    right = [not plan.scorer.score(plan.corpus[0], {"text": text}, 0) for text in replies]
    assert right == [True, True, False, False, False, False]
    assert chat.project.run("check").code == 0


def test_a_worked_solution_is_a_label_in_an_import_too(importing):
    importing.with_function("function Extract(problem: string) -> int", "{{ problem }}")
    importing.run([{"question": "Eggs?", "Answer": SOLUTION}])
    assert [(c["input"], c["expect"]) for c in importing.cases] == [({"problem": "Eggs?"}, 1234)]


@pytest.mark.parametrize("suffix", ["jsonl", "yaml"])
def test_a_new_label_takes_the_place_of_one_under_another_name(chat, suffix):
    content = (
        "- question: a\n  answer: b\n" if suffix == "yaml" else '{"question": "a", "answer": "b"}'
    )
    plan = plan_of(chat.project, f"set.{suffix}", content)
    update_cases([(plan.corpus[0], {"expect": "c"})], plan.task.signature)
    assert make_plans(plan.workspace, Selection())[0].corpus[0].expect == {"text": "c"}


def test_a_field_of_a_corpus_that_means_nothing_is_named(chat):
    with pytest.raises(InputError, match="`anwser`"):
        plan_of(chat.project, "set.jsonl", '{"question": "a", "anwser": "b"}').corpus  # noqa: B018


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_each_field_of_a_label_may_have_its_own_column(importing, suffix):
    content = written([{"note": "Tea", "expect.total": 3, "Expected.Merchant": "Rio"}], suffix)
    assert importing.report(content, name=f"set.{suffix}")["unused_fields"] == {}
    assert [case["expect"] for case in importing.cases] == [{"total": 3, "merchant": "Rio"}]


@pytest.mark.parametrize("maps", [(), ("--map", "expect.tax=tax", "--map", "expect.total=total")])
def test_a_null_is_a_label_where_the_field_may_be_null(importing, maps):
    taxed = "class Bill { total float\n tax float? }\nfunction Extract(note: string) -> Bill"
    importing.with_function(taxed, "{{ note }}")
    importing.run([{"note": "Tea", "expect.total": None, "expect.tax": None}], *maps)
    assert [case["expect"] for case in importing.cases] == [{"tax": None}]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_the_letter_case_of_a_fields_name_does_not_matter(chat, suffix):
    content = written([{"Question": "Capital?", "Expected": "Paris", "Took": 1}], suffix)
    assert chat.report(content, name=f"set.{suffix}")["unused_fields"] == {"Took": 1}
    assert [(c["input"], c["expect"]) for c in chat.cases] == [
        (asked("Capital?"), {"text": "Paris"})
    ]


@pytest.mark.parametrize(
    "text",
    ["- input:\n    note:\xa0Tea\n", "- input: {note:\xa0Tea}\n", "- input:\n    \xa0note: Tea\n"],
)
def test_a_no_break_space_never_makes_a_key_a_part_of_the_input(project, text):
    with pytest.raises(InputError, match="no-break space"):
        plan_of(project, "set.yaml", text).corpus  # noqa: B018


def test_a_no_break_space_within_a_text_stays(project):
    (case,) = plan_of(project, "set.yaml", "- input:\n    note: Total:\xa03\n").corpus
    assert case.input == {"note": "Total:\xa03"}
