"""Rows of an app's inputs become its cases. Its calls to models do not."""

import json

import pytest

from testkit.project import case, noworse

NOTE = "Paid 7.50 at Shop 7"
GIVEN = {"note": NOTE}
TEXT = json.dumps(GIVEN)
SENT = [{"role": "system", "content": "Extract."}, {"role": "user", "content": NOTE}]
MODEL_CALL = "a call to a model, which does not say what the app was given"


def span(parent="", name="run", **attributes):
    attributes = {key.replace("__", "."): value for key, value in attributes.items()}
    return {"name": name, "spanId": "1", "parentSpanId": parent, "attributes": attributes}


@pytest.fixture(params=["declared", "open"])
def app(app, request):
    """A command does not say what it takes, and there is no case yet to tell."""
    if request.param == "open":
        app.migration["app"] = {"command": "python run.py"}
        loop = "for line in sys.stdin: print(json.dumps(app.extract(**json.loads(line))))"
        app.code(f"import app, json, sys\n{loop}", "run.py")
    app.cases = []
    app.write()
    return app


def imported(app, entries, *options, name="log.jsonl"):
    text = entries if isinstance(entries, str) else "\n".join(map(json.dumps, entries))
    ran = noworse("import", app.file(name, text), "--json", *options)
    path = app.root / "corpus/expense.imported.jsonl"
    cases = list(map(json.loads, path.read_text().splitlines())) if path.exists() else []
    return cases, [each["reason"] for each in ran.json["skipped"]]


@pytest.mark.parametrize(
    "entry",
    [
        {"input": GIVEN, "output": {"total": 1}, "model": "old"},
        {"request": GIVEN, "response": {"total": 1}},
        {"input": {"args": [], "kwargs": GIVEN}, "llm": {"model": "old", "messages": SENT}},
        {"vars": GIVEN},
        span(openinference__span__kind="CHAIN", input__value=TEXT),
        span(traceloop__entity__input=json.dumps({"args": [], "kwargs": GIVEN})),
        {"run_type": "chain", "name": "Graph", "inputs": GIVEN, "parent_run_id": None},
        {"span_attributes": {"type": "task", "name": "run"}, "input": GIVEN, "span_parents": []},
        {"type": "SPAN", "traceId": "t", "name": "run", "input": TEXT},
        {"id": "t", "input": GIVEN, "observations": [{"type": "GENERATION", "traceId": "t"}]},
    ],
)
def test_what_the_app_was_given_is_found_and_its_old_result_is_no_label(app, entry):
    [found], skipped = imported(app, [entry])
    assert (found["input"], found.get("expect"), skipped) == (GIVEN, None, [])


@pytest.mark.parametrize(
    "entry",
    [
        {"model": "old", "messages": SENT},
        {"model": "old", "input": SENT[1:]},
        {"model": "old", "input": NOTE, "instructions": "Extract."},
        {"request": {"model": "old", "messages": SENT[1:]}, "response": {}},
        {"custom_id": "1", "body": {"model": "old", "messages": SENT}},
        {"call_type": "acompletion", "messages": SENT},
        span(gen_ai__operation__name="chat", gen_ai__prompt=NOTE),
        span(openinference__span__kind="LLM", input__value=TEXT),
        {"run_type": "llm", "inputs": GIVEN},
        {"type": "GENERATION", "traceId": "t", "input": NOTE},
    ],
)
def test_a_call_to_a_model_is_skipped_as_such(app, entry):
    assert imported(app, [entry]) == ([], [MODEL_CALL])


def test_a_step_inside_the_app_is_no_case_though_its_input_would_fit(app):
    steps = [
        span("1", input__value=TEXT),
        {"run_type": "tool", "inputs": GIVEN, "parent_run_id": 1},
    ]
    assert imported(app, steps) == ([], ["a step inside the app; the root of its trace is read"])


@pytest.mark.parametrize("app", ["declared"], indirect=True)
@pytest.mark.parametrize(
    "entry",
    [
        {"note": NOTE, "result": 1},
        {"input": NOTE, "model": "old"},
        {"text": NOTE},
        {"input": {"args": [NOTE], "kwargs": {}}},
        span("1", "app.extract", note=NOTE),
    ],
)
def test_a_function_tells_which_field_is_its_argument(app, entry):
    assert imported(app, [entry])[0][0]["input"] == GIVEN


def test_a_data_set_is_mapped_and_then_gated(app):
    rows = [case(number) for number in range(20)]
    lines = (f"{row['input']['note']},{row['expect']['merchant']}\n" for row in rows)
    table, options = "".join(["body,shop\n", *lines]), ("body=input.note", "shop=expect.merchant")
    cases, _ = imported(app, table, "--map", options[0], "--map", options[1], name="rows.csv")
    assert len(cases) == 20 and noworse("migrate").code == 0
    named = table.replace("body,shop", "input.NOTE,expect.merchant")
    assert imported(app, named, name="rows.csv") == (cases, [])


@pytest.mark.parametrize("app", ["open"], indirect=True)
def test_an_input_with_the_names_of_a_request_makes_no_later_request_a_case(app):
    odd = [{"input": {"model": "fast", "note": NOTE}}, {"input": {"messages": SENT[1:]}}]
    calls = [{"model": "old", "messages": SENT[1:]}, {"input": {"model": "old", "input": NOTE}}]
    cases, skipped = imported(app, [*odd, *calls, {"messages": SENT[1:]}])
    assert (len(cases), skipped) == (2, [MODEL_CALL])


@pytest.mark.parametrize(("outputs", "label"), [({"a": "b"}, {"a": "b"}), ({"output": "b"}, "b")])
def test_a_data_sets_label_keeps_the_name_of_its_only_field(app, outputs, label):
    [found], _ = imported(app, [{"inputs": GIVEN, "outputs": outputs, "dataset_id": "1"}])
    assert found["expect"] == label


def test_personal_data_is_redacted(app):
    [found], _ = imported(app, [{"input": {"note": "Mail ann.lee@corp.com about it"}}])
    assert "ann.lee@corp.com" not in json.dumps(found)


@pytest.mark.parametrize("app", ["open"], indirect=True)
def test_each_case_has_only_the_arguments_that_were_logged_for_it(app):
    inputs = [GIVEN, {"messages": SENT[1:]}, GIVEN]
    cases, _ = imported(app, [{"input": each} for each in inputs])
    assert [each["input"] for each in cases] == inputs[:2]
