"""Chat cases with their own system messages, tools and schema, and `chat.prompt`."""

import json

import pytest

from noworse.core.digest import digest
from noworse.harness.plan.plans import Selection, make_plans
from noworse.harness.spec.workspace import load_workspace
from testkit.server import Call

SEAT = {"type": "object", "properties": {"seat": {"type": "string"}}}
BOOK = {"name": "book", "parameters": SEAT}


@pytest.fixture
def chat(project):
    project.file("system.md", "Be brief.")
    project.add_model("old", "Fine.")
    project.add_model("new", "Fine.")
    del project.migration["function"]
    project.migration |= {
        "chat": {"system": "system.md"},
        "incumbent": "old",
        "candidates": ["new"],
    }
    return project


def sent(project):
    ran = project.run("harvest")
    assert project.server.asked, ran.text
    return project.server.asked[0]


def test_own_parts_are_in_the_hash_and_a_case_without_them_keeps_its_own(chat):
    parts = [{}, {"system": "Other."}, {"tools": [BOOK]}, {"schema": SEAT}]
    chat.cases = [{"input": "Hi", **own} for own in parts]
    chat.cases.append({"id": "inside", "input": {"messages": "Hi", "tools": [BOOK]}})
    (plan,) = make_plans(load_workspace(chat.write()), Selection())
    digests = [case.digest for case in plan.corpus]
    assert digests[0] == digest({"messages": [{"role": "user", "content": "Hi"}]})
    assert (len(set(digests)), digests[4]) == (4, digests[2])


@pytest.mark.parametrize(("seat", "code"), [("1A", 0), ("9Z", 1)])
@pytest.mark.parametrize("part", ["tools", "schema"])
def test_a_label_is_scored_by_the_cases_own_tools_or_schema(chat, part, seat, code):
    def books(seat):
        def reply(asked):
            if "response_format" in asked.body:
                return json.dumps({"seat": seat})
            return Call("book", {"seat": seat}) if "tools" in asked.body else "Fine."

        return reply

    chat.server.models.update(old=books("1A"), new=books(seat))
    own = {"schema": SEAT, "expect": {"seat": "1A"}}
    if part == "tools":
        own = {"tools": [BOOK], "expect": {"calls": [{"name": "book", "args": {"seat": "1A"}}]}}
        chat.migration["tools"] = {"book": {"final": True}}
    chat.cases = [{"input": f"Book {n}", **own} for n in range(30)]
    chat.cases += [{"input": f"Hi {n}", "expect": "Fine."} for n in range(30)]
    assert chat.migrate().code == code


def test_a_case_can_turn_off_the_specs_tools_and_schema(chat):
    chat.file("tools.json", json.dumps([BOOK]))
    chat.file("schema.json", json.dumps(SEAT))
    params = {"tool_choice": "required", "temperature": 0}
    chat.migration["chat"] |= {"tools": "tools.json", "schema": "schema.json", "params": params}
    chat.cases = [{"input": "Hi", "system": [], "tools": [], "schema": None}]
    asked = sent(chat)
    assert asked.messages == [("user", "Hi")]
    assert asked.body.keys() & {"tools", "response_format", *params} == {"temperature"}


def test_a_rule_for_a_tool_that_neither_the_spec_nor_a_case_has_is_refused(chat):
    chat.cases = [{"input": "Hi", "tools": [BOOK]}]
    chat.migration["tools"] = {"bok": {"final": True}}
    assert "`bok` is not one of the tools" in chat.run("migrate").text


def test_a_broken_schema_in_a_case_is_named_by_its_line(chat):
    chat.cases = [{"input": "a"}, {"input": "b", "schema": {"type": "nothing"}}]
    ran = chat.run("check")
    assert (ran.code, "cases.jsonl:2" in ran.text) == (2, True)


@pytest.mark.parametrize(
    ("template", "name", "corpus", "message"),
    [
        ("In German: {{text}}", "a.jsonl", '{"input": "cat"}', "In German: cat"),
        ("{{ a }} or {{ b }}", "a.csv", "a,b\n007,1.10\n", "007 or 1.10"),
        ("Q: {{ q }}", "a.csv", "question\n{{ 1 + 1 }}\n", "Q: {{ 1 + 1 }}"),
        ("{{ a }}{% if vip %}!{% endif %}", "a.yaml", "- input: {a: no, vip: false}", "no"),
        ("{% for d in docs %}<{{ d }}>{% endfor %}", "a.jsonl", '{"docs": ["x", 2]}', "<x><2>"),
        ("Row: {{ row }}", "a.jsonl", '{"input": {"row": {"a": null}}}', 'Row: {"a":null}'),
        ("Q: {{ q }}", "a.jsonl", '{"input": {"messages": "As logged"}}', "As logged"),
        ("user.j2", "a.jsonl", '{"input": "cat"}', "From a file: cat"),
    ],
)
def test_the_template_makes_the_users_message(chat, template, name, corpus, message):
    chat.file(name, corpus)
    chat.file("user.j2", "From a file: {{ text }}\n")
    chat.migration["corpus"], chat.migration["chat"]["prompt"] = name, template
    assert sent(chat).messages == [("system", "Be brief."), ("user", message)]


def test_an_imported_data_set_fills_the_template(chat):
    chat.cases, chat.migration["chat"]["prompt"] = [], "In German: {{ word }}"
    chat.file("set.jsonl", '{"question": "cat", "ideal": "Katze"}')
    assert chat.run("import", "set.jsonl").code == 0
    chat.run("migrate")
    (plan,) = make_plans(load_workspace(chat.write()), Selection())
    assert "In German: cat" in plan.incumbent.caller.request_text(plan.cases[0])
    assert plan.cases[0].expect == {"text": "Katze"}


def test_a_changed_template_is_another_bundle(chat):
    digests = set()
    for template in ("A {{ a }}", "B {{ a }}"):
        chat.migration["chat"]["prompt"] = template
        digests.add(
            make_plans(load_workspace(chat.write()), Selection())[0].incumbent.bundle.digest
        )
    assert len(digests) == 2


@pytest.mark.parametrize(
    ("template", "given", "said"),
    [
        ("{{ a }} {{ b }}", {"a": "x"}, "'b' is undefined"),
        ("{{ a }}", {"a": "x", "b": "y"}, "`input.b` would not reach"),
        ("{{ a ", {"a": "x"}, "not valid Jinja"),
        ("missing.j2", {"a": "x"}, "names no file"),
        ("{{ a.__class__ }}", {"a": "x"}, "unsafe"),
    ],
)
def test_a_template_that_cannot_be_filled_stops_before_any_call(chat, template, given, said):
    chat.cases, chat.migration["chat"]["prompt"] = [{"input": given}], template
    for command in ("migrate", "harvest"):
        ran = chat.run(command)
        assert (ran.code, said in ran.text, chat.server.asked) == (2, True, [])
