import json
import shutil
from datetime import date

import pytest

from noworse.core.cases import ExpectedCall, Expression, PythonRule, RecordedResult, SchemaRule
from noworse.core.errors import InputError, Where
from noworse.core.shapes import Scalar
from noworse.testgen.corpus.assert_field import read_assertions
from noworse.testgen.corpus.read import read_corpus
from tests.corpus.signatures import CHAT, EXPENSE, STRING, read, save, signature

TEXT = ' {# {{x}} }} "# \\n é\u2028😀\r\n\ttwo '
RECORD = {
    "id": "007",
    "input": {"receipt": TEXT},
    "expect": {"merchant": "no", "total": 12.5, "tax": None, "vendor": {"name": "1.10"}},
    "tags": ["eu"],
    "critical": True,
}
YAML = f"""\
- id: 007
  input: {{receipt: {json.dumps(TEXT, ensure_ascii=False).replace(chr(0x2028), "@")}}}
  expect: {{merchant: no, total: 12.5, tax: null, vendor.name: 1.10}}
  tags: eu
  critical: yes
""".replace("@", "\\u2028")
QUOTED = '"' + TEXT.replace('"', '""') + '"'
FILES = {
    "c.jsonl": json.dumps(RECORD, ensure_ascii=False) + "\n",
    "list.json": json.dumps([RECORD], indent=2),
    "wrapped.json": json.dumps({"cases": [RECORD]}),
    "one.JSON": json.dumps(RECORD),
    "c.yml": YAML,
    "c.csv": f"id,receipt,merchant,total,tax,vendor.name,tags,critical\n"
    f"007,{QUOTED},no,12.5,null,1.10,eu,TRUE",
}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_case_byte_for_byte(tmp_path, name, encoding):
    (case,) = read(tmp_path / name, FILES[name].encode(encoding))
    assert (case.id, case.input, case.tags, case.critical) == (
        "007",
        {"receipt": TEXT},
        ("eu",),
        True,
    )
    assert case.expect == {"merchant": "no", "total": 12.5, "tax": None, "vendor.name": "1.10"}
    assert case.digest == read(tmp_path / "c.jsonl", FILES["c.jsonl"])[0].digest


@pytest.mark.parametrize(
    ("name", "content", "line", "message"),
    [
        ("c.jsonl", '\n{"input": "a", "input": "b"}', 2, "duplicate key"),
        ("c.jsonl", '{"input": "a"}\n{"input": "b"', 2, "cut short"),
        ("c.jsonl", '{"input": "a", "expcet": {}}', 1, "Did you mean `expect`"),
        ("c.jsonl", '{"input": "b", "receipt": "a"}', 1, "go under `input`"),
        ("c.jsonl", '{"input": {"recipt": "a"}}', 1, "Did you mean `receipt`"),
        ("c.jsonl", '{"input": {}}', 1, "`input.receipt` is missing"),
        ("c.jsonl", '{"id": "x", "input": "a", "expect": {"total": "much"}}', 1, "`x`.*a number"),
        ("c.jsonl", '{"input": "a", "expect": {"total": NaN}}', 1, "not valid JSON"),
        ("c.jsonl", '{"input": "a", "expect": {"total": 1e999}}', 1, "finite"),
        ("c.jsonl", '{"input": 1.10}', 1, "Put it in quotes"),
        ("c.jsonl", '{"id": "a", "input": "1"}\n{"id": "a", "input": "2"}', 2, "also used at .*:1"),
        ("c.jsonl", '{"input": "a", "discovered_on": "01/02/2027"}', 1, "year, month and day"),
        ("c.jsonl", '{"input": "a", "provenance": "rumour"}', 1, "one of incident"),
        ("c.jsonl", '{"input": "a", "also_accept": [{}]}', 1, "any answer"),
        ("c.jsonl", '{"input": "a", "assert": {"type": "pyton", "ref": "a:b"}}', 1, "`python`"),
        ("c.jsonl", '{"input": "a", "assert": {"x": ""}}', 1, "an expression"),
        ("c.jsonl", '{"input": ' + "[" * 100_000, 1, "200 deep"),
        ("c.jsonl", '{"input": "é"}'.encode("latin-1"), 1, "not UTF-8"),
        ("c.json", '[\n{"input": "a"},\n\n{"input": []}]', 4, "must be text"),
        ("c.yaml", "- input: a\n  expect: {total: 1}\n  expect: {}", 3, "also set on line 2"),
        (
            "c.yaml",
            "- input: a\n- input: b\n  expect: {vendor.name: x, vendor: {name: y}}",
            2,
            "twice",
        ),
        ("c.yaml", "- input:\n  tags: a", 1, "has no value"),
        ("c.txt", "a", None, "not a format for cases"),
    ],
)
def test_a_bad_case_is_refused_with_its_line_and_cause(tmp_path, name, content, line, message):
    with pytest.raises(InputError, match=message) as raised:
        read(tmp_path / name, content)
    assert raised.value.where == Where(str(tmp_path / name), line)


@pytest.mark.parametrize(
    ("first", "step", "message"),
    [("x", "[*, *, *, *]", "Aliases expand"), ("x", "[[[[[[[[*]]]]]]]]", "nested over")],
)
def test_yaml_aliases_cannot_explode(tmp_path, first, step, message):
    steps = (f"- &a{n + 1} {step.replace('*', f'*a{n}')}\n" for n in range(30))
    with pytest.raises(InputError, match=message):
        read(tmp_path / "c.yaml", f"- &a0 {first}\n{''.join(steps)}")


def test_an_expectation_that_no_answer_can_meet_is_kept_for_the_audit(tmp_path):
    expect = {"totl": 1, "kind": "Food", "total": None, "items": [{"cost": 2}]}
    (case,) = read(tmp_path / "c.jsonl", lines({"input": "a", "expect": expect}))
    assert case.expect == expect


def test_repeated_inputs_without_ids_are_separate_cases(tmp_path):
    first, second = read(tmp_path / "c.jsonl", lines({"input": "a"}, {"input": {"receipt": "a"}}))
    assert (second.id, second.digest) == (f"{first.id}-2", first.digest)


def test_history_and_other_outcomes_are_read(tmp_path):
    record = {"input": "a", "also_accept": {"total": "2"}, "bucket": "a", "count": 4, "_why": "?"}
    record |= {"last_failed_on": "2027-01-02", "models_seen_failing": ["m"], "imported": True}
    (case,) = read(tmp_path / "c.jsonl", lines(record))
    assert (case.also_accept, case.count, case.imported) == (({"total": 2.0},), 4, True)
    assert (case.history.bucket, case.history.last_failed_on) == ("A", date(2027, 1, 2))


def test_typed_assertions_become_rules_and_field_equals_an_expectation(tmp_path):
    save(tmp_path / "s.json", '{"required": ["total"]}')
    extra = [
        {"type": "schema", "schema_ref": "s.json"},
        {"type": "field_equals", "path": "$.items[0].price", "value": "2"},
        {"type": "python", "ref": "checks:polite", "name": "polite"},
    ]
    record = {"input": "a", "assert": {"type": "{{ this.total > 0 }}"}, "assert_extra": extra}
    (case,) = read(path := tmp_path / "c.jsonl", lines(record), trust=["checks"])
    where = Where(str(path), 1)
    assert case.expect == {"items.0.price": 2.0}
    assert case.assertions == (
        Expression("type", "this.total > 0", where),
        SchemaRule("assert_2", {"required": ["total"]}, where),
        PythonRule("polite", "checks:polite", where),
    )
    with pytest.raises(InputError, match=r"trust: \[checks\]"):
        read_corpus([path], EXPENSE)


def test_a_migration_cannot_expect_one_value_of_every_case_by_field_equals(tmp_path):
    tree = [{"type": "field_equals", "path": "total", "value": 1}]
    with pytest.raises(InputError, match=r"this\.total =="):
        read_assertions(tree, Where("spec"), tmp_path)


def test_a_folder_is_read_in_order_without_the_files_that_are_no_cases(tmp_path):
    schema = {"type": "schema", "schema_ref": "schema.json"}
    for name, content in {
        "b/cases.jsonl": lines({"id": "2", "input_ref": "../inputs/x.json", "assert": schema}),
        "a.csv": "id,receipt\n1,a\n",
        "inputs/x.json": '{"receipt": "far"}',
        "schema.json": '{"type": "object"}',
        ".hidden.jsonl": "?",
        "~$a.xlsx": "?",
        "old.xls": "?",
    }.items():
        save(tmp_path / name, content)
    notes = []
    cases = read_corpus([tmp_path, tmp_path / "a.csv"], EXPENSE, root=tmp_path, report=notes.append)
    assert [(case.id, case.input["receipt"]) for case in cases] == [("1", "a"), ("2", "far")]
    assert [note.message.rpartition(": ")[2] for note in notes] == ["old.xls."]


def test_a_stray_document_in_a_folder_is_an_error(tmp_path):
    save(tmp_path / "settings.json", '{"debug": true}')
    with pytest.raises(InputError, match="neither a case"):
        read_corpus([tmp_path], EXPENSE)


SCAN = signature(STRING, scan=Scalar("image"), terms=Scalar("pdf"))


def test_media_counts_by_its_bytes_and_not_by_its_place(tmp_path):
    image = save(tmp_path / "a/scans/1.PNG", b"one")
    save(tmp_path / "a/t.pdf", b"pdf")
    (case,) = read(tmp_path / "a/c.csv", "scan,terms\nscans\\1.PNG,t.pdf\n", SCAN)
    assert case.input["scan"] == {"file": str(image), "media_type": "image/png"}
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert read_corpus([tmp_path / "b"], SCAN)[0].digest == case.digest
    save(image, b"two")
    assert read_corpus([tmp_path / "a"], SCAN)[0].digest != case.digest


@pytest.mark.parametrize(
    ("name", "message"), [(".env", "not a known image type"), ("x.png", "no such file")]
)
def test_only_a_real_image_file_can_be_an_image(tmp_path, name, message):
    save(tmp_path / ".env", "KEY=1")
    given = {"scan": {"file": name, "media_type": "image/png"}, "terms": "https://x.example/t.pdf"}
    with pytest.raises(InputError, match=message):
        read(tmp_path / "c.jsonl", lines({"input": given}), SCAN)


def test_a_chat_case_has_calls_and_results_typed_by_their_tool(tmp_path):
    content = """
- input:
    messages: [{role: user, content: 42}]
  tool_results: {get_order: [{args: {order_id: 17}, result: {cents: 5}}]}
  expect: {calls: [{name: get_order, args: {order_id: 17}}, escalate], text: Done}
  forbid: issue_refund
- {input: "42", expect: {calls: []}}
"""
    full, bare = read(tmp_path / "c.yaml", content, CHAT)
    assert full.input == bare.input == {"messages": [{"role": "user", "content": "42"}]}
    assert full.calls == (ExpectedCall("get_order", {"order_id": "17"}), ExpectedCall("escalate"))
    assert full.tool_results == {"get_order": (RecordedResult({"order_id": "17"}, {"cents": 5}),)}
    assert (full.expect, full.forbid, bare.calls) == ({"text": "Done"}, ("issue_refund",), ())
    assert full.digest != bare.digest


def test_a_cell_of_a_chat_table_is_a_users_message_or_a_conversation(tmp_path):
    content = 'messages,calls\n[urgent] hi,\n"[{""role"": ""user"", ""content"": ""a""}]",[]\n'
    text, listed = read(tmp_path / "c.csv", content, CHAT)
    assert [c.input["messages"][0]["content"] for c in (text, listed)] == ["[urgent] hi", "a"]
    assert (text.calls, listed.calls) == (None, ())


def test_a_bare_text_expected_of_a_chat_is_its_reply(tmp_path):
    cases = read(
        tmp_path / "c.csv", "question,answer,also_accept\na,[1] Paris,Lutetia\nb,,\n", CHAT
    )
    assert [case.expect for case in cases] == [{"text": "[1] Paris"}, {}]
    assert cases[0].also_accept == ({"text": "Lutetia"},)
