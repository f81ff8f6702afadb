from contextlib import suppress
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from noworse.core.errors import InputError
from noworse.core.shapes import ListOf, Named
from noworse.testgen.corpus.read import read_corpus
from tests.corpus.signatures import CLASSIFY, EXPENSE, KIND, STRING, read, record, signature


def facts(cases):
    return [(*case.input.values(), case.expect) for case in cases]


@pytest.mark.parametrize(
    "content",
    [
        "receipt,total\na,1234.5\nb,\n",
        "receipt,total\ra,1234.5\rb,",
        "Receipts of May\n\nRECEIPT;Total\r\n;\r\na;1.234,50\r\nb;\r\n\r\n",
        "sep=|\nreceipt|total\na|1 234,5\nb|\n",
        'receipt\ttotal\t\na\t"$1,234.50"\t\nb\t \n',
        "receipt, total\na, 1234.5\n# a remark\nb, \n",
        ",input.receipt,expect.total,Notes,#source\n0,a,1.2345e3,x,y\n1,b,,,\n",
        "receipt,total\na,1234.5\nreceipt,total\nb,\n",
    ],
)
def test_a_table_gives_the_same_cases_however_it_was_saved(tmp_path, content):
    assert facts(read(tmp_path / "c.csv", content)) == [("a", {"total": 1234.5}), ("b", {})]


@pytest.mark.parametrize("label", ["007", "N/A", "None", "null", "1e3", "TRUE", "[x]"])
def test_a_label_on_a_text_field_stays_text(tmp_path, label):
    assert read(tmp_path / "c.csv", f"receipt,merchant\na,{label}\n")[0].expect == {
        "merchant": label
    }


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("receipt,total\na,1.234\n", 1.234),
        ("receipt;total\na;1.234\nb;2,5\n", 1234),
        ("receipt;total\na;1,234\nb;2,5\n", 1.234),
        ('receipt,total\na,"1,234"\nb,2.5\n', 1234),
        ('receipt,guests\na,"1,234"\n', 1234),
    ],
)
def test_the_other_numbers_of_a_table_settle_what_a_mark_means(tmp_path, content, first):
    assert list(read(tmp_path / "c.csv", content)[0].expect.values()) == [first]


@pytest.mark.parametrize(
    ("content", "line", "message"),
    [
        ('receipt,total\nq,{"a":1,"b":2}\n', 2, "quotes"),
        ("receipt,total\nq,1,2\n", 2, "does not fit"),
        ("receipt,total\na,1\nTotal,1\n", 3, "totals"),
        ('receipt,total\n"a\nb",1\nc\n', 4, "does not fit"),
        ('receipt,total\na,1\n"b,2\nc,3\n', 3, "quotes"),
        ('receipt,total\na,"1,234"\n', 2, "1234 or 1.234"),
        ("receipt;total\na;1.234\n", 2, "1234 or 1.234"),
        ("receipt,total\na,12%\n", 2, "must be a number"),
        ("receipt,guests\na,1.5\n", 2, "whole number"),
        ("receipt,items\na,tea\n", 2, "must be a list"),
        ("receipt,totl\na,1\n", 1, "Did you mean `total`"),
        ("receipt,total,Total\na,1,2\n", 1, "same column"),
        ("a,1\nb,2\n", 1, "parameters of `F`: `receipt`"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(tmp_path, content, line, message):
    with pytest.raises(InputError, match=message) as raised:
        read(tmp_path / "c.csv", content)
    assert raised.value.where.line == line


@pytest.mark.parametrize("header", ["text,category", "Question,expect", "input,Kind"])
def test_the_one_other_column_of_a_classifier_is_its_label(tmp_path, header):
    cases = read(tmp_path / "c.csv", f"{header}\na,office\nb,TRAVEL\nc,office_supplies\n", CLASSIFY)
    assert [case.expect[""] for case in cases] == ["OfficeSupplies", "Travel", "OfficeSupplies"]


def test_a_column_of_any_name_is_not_taken_for_a_free_text_label(tmp_path):
    of = signature(STRING)
    assert read(tmp_path / "c.csv", "text,answer\na,b\n", of)[0].expect == {"": "b"}
    with pytest.raises(InputError, match="`author`"):
        read(tmp_path / "c.csv", "text,author\na,b\n", of)


def test_a_cell_lists_labels_bare_and_anything_else_as_json(tmp_path):
    of = signature(ListOf(Named("Kind")), KIND)
    (case,) = read(tmp_path / "c.csv", "text,kinds\na,office; Travel\n", of)
    assert case.expect == {"": ["OfficeSupplies", "Travel"]}
    (case,) = read(tmp_path / "c.tsv", 'receipt\tvendor\titems\na\t{"name": "x"}\t[{"price": 1}]\n')
    assert case.expect == {"vendor.name": "x", "items": [{"price": 1.0}]}


def test_a_result_field_wins_over_a_key_of_the_same_name(tmp_path):
    of = signature(Named("R"), record("R", id=STRING, owner=STRING, text=STRING))
    content = "text,id,case.id,owner,expect.owner,expect.text\na,b,c,d,e,f\n"
    (case,) = read(tmp_path / "c.csv", content, of)
    assert (case.id, case.history.owner, case.input) == ("c", "d", {"text": "a"})
    assert case.expect == {"id": "b", "owner": "e", "text": "f"}


def workbook(path, *rows, merge=None):
    book = Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Cases")
    for row in rows:
        sheet.append(row)
    if merge:
        sheet.merge_cells(merge)
    book.save(path)
    return book


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    rows = [["May"], [None, "Receipt", "Merchant", "Total", "Paid"], [None, 7, 42, 0.1 + 0.2, True]]
    workbook(
        path := tmp_path / "c.xlsx", *rows, [None, date(2027, 1, 2), None, 1.234], merge="C3:C4"
    )
    assert facts(read_corpus([path], EXPENSE)) == [
        ("7", {"merchant": "42", "total": 0.3, "paid": True}),
        ("2027-01-02", {"merchant": "42", "total": 1.234}),
    ]


def test_an_error_in_a_cell_is_not_an_empty_label(tmp_path):
    workbook(path := tmp_path / "c.xlsx", ["receipt", "total"], ["a", "#DIV/0!"])
    with pytest.raises(InputError, match="#DIV/0!"):
        read_corpus([path], EXPENSE)


def test_two_sheets_of_cases_are_not_half_read(tmp_path):
    book = workbook(path := tmp_path / "c.xlsx", ["receipt"], ["a"])
    book.create_sheet("More").append(["receipt"])
    book.save(path)
    with pytest.raises(InputError, match="`Cases` and `More`"):
        read_corpus([path], EXPENSE)


def test_a_file_that_is_no_workbook_is_refused(tmp_path):
    with pytest.raises(InputError, match="Save it again"):
        read(tmp_path / "c.xlsx", "receipt,total\n")


NAMES = (
    "receipt input total expect expect. items.0.price vendor rates.a.b assert assert.x tags id ."
)
CELLS = [*["1", "1,234", "-", "x", "null", "[]", "{}", "[1]", '{"a":1}', '""', '"', "²"], ""]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([*NAMES.split(), "", "input_ref", "also_accept"]), max_size=4),
    st.lists(st.lists(st.sampled_from(CELLS), max_size=5), max_size=3),
    st.sampled_from([EXPENSE, CLASSIFY]),
)
def test_any_table_gives_cases_or_a_message(tmp_path_factory, names, rows, of):
    content = "\n".join(";".join(row) for row in [["input", *names], *rows])
    with suppress(InputError):
        assert len(read(tmp_path_factory.getbasetemp() / "any.csv", content, of)) <= len(rows)
