import json
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook, load_workbook
from openpyxl.comments import Comment

from noworse.core.errors import InputError
from noworse.files.splices import REMOVE
from noworse.testgen.corpus.edit import append_cases, delete_cases, update_cases
from noworse.testgen.corpus.json_form import record_of
from noworse.testgen.corpus.read import read_corpus
from tests.corpus.signatures import CHAT, CLASSIFY, EXPENSE, read

SUFFIXES = ["jsonl", "json", "yaml", "csv", "tsv", "xlsx"]
NEW = {"id": "c", "input": {"receipt": "two\nlines"}, "expect": {"total": 3.5}}
FULL = {
    "id": "full",
    "input": {"receipt": ' {{x}} "quoted" é\n# no comment\n'},
    "expect": {
        "merchant": "007",
        "total": 1.234,
        "tax": None,
        "paid": True,
        "vendor.name": "null",
        "items": [{"price": 2.0}],
    },
    "also_accept": [{"total": 2.0}],
    "assert": {"some": "this.items|length > 0"},
    "tags": ["eu", "a, b"],
    "critical": True,
    "count": 3,
    "provenance": "differential-run",
    "discovered_on": "2027-01-02",
    "models_seen_failing": ["openai/gpt-5"],
}


def edit_three_ways(path, content):
    """Change the first case, delete the second, and add a third."""
    first, second = read(path, content)
    update_cases([(first, {"expect": first.expect | {"total": 9.5}, "owner": "ops"})], EXPENSE)
    delete_cases([second], EXPENSE)
    append_cases(path, [NEW], EXPENSE)
    return path.read_bytes().decode()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_key_survives_a_trip_through_every_format(tmp_path, suffix):
    path = tmp_path / f"new.{suffix}"
    append_cases(path, [NEW], EXPENSE)
    append_cases(path, [FULL], EXPENSE)
    assert [record_of(case) for case in read_corpus([path], EXPENSE)] == [NEW, FULL]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_keys_can_be_set_and_removed_in_every_format(tmp_path, suffix):
    path = tmp_path / f"new.{suffix}"
    append_cases(path, [FULL, NEW], EXPENSE)
    full, new = read_corpus([path], EXPENSE)
    stripped = dict.fromkeys(FULL.keys() - {"input"}, REMOVE)
    update_cases([(full, stripped), (new, {"last_failed_on": date(2027, 3, 1)})], EXPENSE)
    bare, dated = map(record_of, read_corpus([path], EXPENSE))
    assert bare.keys() == {"id", "input"}
    assert dated == NEW | {"last_failed_on": "2027-03-01"}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_whose_cases_were_all_deleted_takes_new_ones(tmp_path, suffix):
    path = tmp_path / f"new.{suffix}"
    append_cases(path, [FULL, NEW], EXPENSE)
    delete_cases(read_corpus([path], EXPENSE), EXPENSE)
    assert read_corpus([path], EXPENSE) == []
    append_cases(path, [NEW], EXPENSE)
    assert [case.id for case in read_corpus([path], EXPENSE)] == ["c"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_chat_case_survives_a_trip_through_every_format(tmp_path, suffix):
    case = {
        "id": "r",
        "input": {"messages": [{"role": "user", "content": "17"}]},
        "expect": {"calls": [{"name": "get_order", "args": {"order_id": "17"}}]},
        "forbid": ["issue_refund"],
        "tool_results": {"get_order": [{"args": {}, "result": {"cents": 5, "code": "1e3"}}]},
    }
    append_cases(path := tmp_path / f"chat.{suffix}", [case], CHAT)
    assert [record_of(found) for found in read_corpus([path], CHAT)] == [case]


def test_json_lines_keep_their_comments_spelling_and_line_ends(tmp_path):
    before = (
        '\ufeff# first\r\n{"id":"a",  "input":{"receipt":"\\u00e9"},"expect":{"total":1.50}}\r\n'
        '\r\n{"id":"b","input":"y"}'
    )
    assert edit_three_ways(tmp_path / "c.jsonl", before) == (
        '\ufeff# first\r\n{"id":"a",  "input":{"receipt":"\\u00e9"},"expect":{"total": 9.5}, '
        f'"owner": "ops"}}\r\n\r\n{json.dumps(NEW)}\r\n'
    )


def test_json_keeps_its_indent(tmp_path):
    first = {"id": "a", "input": "x", "expect": {"total": 1}}
    before = json.dumps({"cases": [first, {"id": "b", "input": "y"}]}, indent=4)
    after = edit_three_ways(tmp_path / "c.json", before)
    expected = json.dumps({"cases": [first | {"expect": 0, "owner": "ops"}, NEW]}, indent=4)
    assert after == expected.replace('"expect": 0', '"expect": {"total": 9.5}')


def test_yaml_keeps_its_comments_and_spelling(tmp_path):
    before = """\
# Receipts é😀
cases:
  - id: a   # the first
    input:
      receipt: |
        one

    expect:
      merchant: 007  # not a number
      vendor:
        name: 'Acme'
      total: 1.50    # gross

  # the second
  - {id: b, input: y}
# end
"""
    after = before.replace("1.50    # gross\n", "9.5    # gross\n    owner: ops\n").replace(
        "  - {id: b, input: y}\n", ""
    )
    added = '  - id: c\n    input: {receipt: "two\\nlines"}\n    expect: {total: 3.5}\n'
    assert edit_three_ways(tmp_path / "c.yaml", before) == after.replace("ops\n", "ops\n" + added)


@pytest.mark.parametrize(
    "before",
    [
        "[{id: a, input: x}, {id: b, input: y}]",
        "-\n  id: a\n  input: >\n    x\n-\n  id: b\n  input: y",
        "- id: a\r\n  input: x\r\n  expect:\r\n- id: b\r\n  input: y\r\n...\r\n",
    ],
)
def test_yaml_is_edited_in_any_of_its_styles(tmp_path, before):
    edit_three_ways(path := tmp_path / "c.yaml", before)
    assert [(case.id, case.expect) for case in read_corpus([path], EXPENSE)] == [
        ("a", {"total": 9.5}),
        ("c", {"total": 3.5}),
    ]


@pytest.mark.parametrize(
    ("name", "content"), [("one.yaml", "id: a\ninput: x\n"), ("one.json", '{"id":"a","input":"x"}')]
)
def test_a_file_of_one_case_becomes_a_list_only_when_it_must(tmp_path, name, content):
    (case,) = read(path := tmp_path / name, content)
    update_cases([(case, {"critical": True})], EXPENSE)
    assert path.read_text()[0] == content[0]
    append_cases(path, [NEW], EXPENSE)
    assert [case.critical for case in read_corpus([path], EXPENSE)] == [True, False]


def test_a_table_keeps_its_title_separator_and_decimal_commas(tmp_path):
    before = "Receipts 2027\r\n\r\nID;Receipt;Total\r\na;x;1,5\r\nb;y;2\r\n"
    assert edit_three_ways(tmp_path / "c.csv", before) == (
        'Receipts 2027\r\n\r\nID;Receipt;Total;owner\r\na;x;9,5;ops\r\nc;"two\nlines";3,5;\r\n'
    )


def test_a_label_goes_into_the_column_that_the_table_has_for_it(tmp_path):
    first, _ = read(path := tmp_path / "c.csv", "text,category\nx,\ny,office\n", CLASSIFY)
    update_cases([(first, {"expect": {"": "Travel"}, "also_accept": [{"": "office"}]})], CLASSIFY)
    assert path.read_text() == 'text,category,also_accept\nx,Travel,"[""office""]"\ny,office,\n'


def test_a_workbook_keeps_its_comments_and_never_gains_a_formula(tmp_path):
    book = Workbook()
    for row in (["receipt", "merchant"], ["gone", "x"], ["kept", "y"]):
        book.active.append(row)
    book.active["A3"].comment = Comment("checked", "ops")
    book.save(path := tmp_path / "c.xlsx")
    gone, kept = read_corpus([path], EXPENSE)
    delete_cases([gone], EXPENSE)
    update_cases([(kept, {"expect": {"merchant": "=1+1"}})], EXPENSE)
    sheet = load_workbook(path).active
    assert (sheet["A2"].comment.text, sheet["B2"].value, sheet["B2"].data_type) == (
        "checked",
        "=1+1",
        "s",
    )


def test_a_workbook_with_formulas_is_left_alone(tmp_path):
    book = Workbook()
    for row in (["receipt", "total"], ["x", 1]):
        book.active.append(row)
    book.create_sheet("Sums").append(["=1+1"])
    book.save(path := tmp_path / "c.xlsx")
    with pytest.raises(InputError, match="formulas"):
        delete_cases(read_corpus([path], EXPENSE), EXPENSE)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"expect": {"merchant": "=HYPERLINK(1)"}}, "as a formula"),
        ({"expect": {"merchant": ""}}, "read back differently"),
        ({"expect": {"total": "much"}}, "must be a number"),
        ({"id": "b"}, "also used"),
    ],
)
def test_a_change_that_one_file_cannot_hold_changes_no_file(tmp_path, values, message):
    files = {"a.jsonl": '{"input": "z"}\n', "b.csv": "id,receipt\na,x\nb,y\n"}
    (other,), (case, _) = (read(tmp_path / name, text) for name, text in files.items())
    with pytest.raises(InputError, match=message):
        update_cases([(other, {"critical": True}), (case, values)], EXPENSE)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_a_case_that_others_alias_is_not_deleted(tmp_path):
    first, _ = read(tmp_path / "c.yaml", "- {id: a, input: &x hi}\n- {id: b, input: *x}\n")
    with pytest.raises(InputError, match="left as it is"):
        delete_cases([first], EXPENSE)


def test_the_right_one_of_repeated_inputs_is_edited_after_lines_have_moved(tmp_path):
    other, _, second = read(path := tmp_path / "c.csv", "receipt,total\no,0\nx,1\nx,2\n")
    delete_cases([other], EXPENSE)
    delete_cases([second], EXPENSE)
    assert path.read_text() == "receipt,total\nx,1\n"
    with pytest.raises(InputError, match="changed or gone"):
        delete_cases([other], EXPENSE)


def test_a_new_expectation_replaces_a_field_equals_assertion(tmp_path):
    extra = [{"type": "field_equals", "path": "total", "value": 1}, "this.total > 0"]
    (case,) = read(path := tmp_path / "c.jsonl", json.dumps({"input": "x", "assert_extra": extra}))
    update_cases([(case, {"expect": {"total": 2}})], EXPENSE)
    (case,) = read_corpus([path], EXPENSE)
    assert (case.expect, len(case.assertions)) == ({"total": 2.0}, 1)


def test_edits_made_at_the_same_time_are_all_kept(tmp_path):
    path = tmp_path / "c.jsonl"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: append_cases(path, [{"input": str(n)}], EXPENSE), range(12)))
    assert len(read_corpus([path], EXPENSE)) == 12


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.sampled_from(["jsonl", "json", "yaml", "csv"]), st.lists(st.text(), min_size=2, max_size=3)
)
def test_any_text_is_written_and_read_back_exactly(tmp_path_factory, suffix, texts):
    path = tmp_path_factory.mktemp("any") / f"c.{suffix}"
    texts = [f"x{text}" if suffix == "csv" else text for text in texts]
    append_cases(
        path, [{"id": f"n{n}", "input": {"receipt": t}} for n, t in enumerate(texts)], EXPENSE
    )
    first = read_corpus([path], EXPENSE)[0]
    update_cases([(first, {"input": {"receipt": texts[-1]}})], EXPENSE)
    found = [case.input["receipt"] for case in read_corpus([path], EXPENSE)]
    assert found == [texts[-1], *texts[1:]]
