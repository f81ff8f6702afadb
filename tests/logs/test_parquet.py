"""Parquet as pandas, DuckDB and Hugging Face write it."""

import json
from datetime import datetime
from decimal import Decimal

import pyarrow
import pyarrow.parquet
import pytest

from noworse.harness.plan.plans import Selection, make_plans
from noworse.harness.spec.workspace import load_workspace
from noworse.testgen.corpus.formats import read_objects
from tests.logs.data_sets import parquet, plan_of, stored

CLASS = {"_type": "ClassLabel", "names": ["bad", "good"]}


@pytest.fixture
def rows_of(tmp_path):
    return lambda content: [row for row, _ in read_objects(tmp_path / "s.parquet", content)]


def test_a_numbered_class_is_read_by_its_name(chat):
    features = {"label": {"_type": "ClassLabel", "names": ["bad", "good"]}}
    rows = [{"text": "a", "label": 1}, {"text": "b", "label": -1}]
    chat.run(
        parquet(rows, huggingface=json.dumps({"info": {"features": features}})), name="s.parquet"
    )
    assert [case.get("expect") for case in chat.cases] == [{"text": "good"}, None]


@pytest.mark.parametrize(
    ("kind", "value", "meant"),
    [
        (pyarrow.binary(), "Thé".encode(), "Thé"),
        (pyarrow.binary(), b"\x89PNG", "iVBORw=="),
        (pyarrow.float32(), 3.3, 3.3),
        (pyarrow.float32(), float("nan"), None),
        (pyarrow.decimal128(38, 0), Decimal(10**20 + 1), 10**20 + 1),
        (pyarrow.decimal128(9, 2), Decimal("1.50"), 1.5),
        (pyarrow.timestamp("ns"), 86_401 * 10**9 + 1, "1970-01-02T00:00:01"),
        (pyarrow.null(), None, None),
    ],
)
def test_a_value_in_parquet_is_read_as_it_was_meant(tmp_path, kind, value, meant):
    nested = pyarrow.list_(pyarrow.struct([("a", kind)]))
    columns = [["q"], pyarrow.array([value], kind), pyarrow.array([[{"a": value}, None]], nested)]
    content = stored(pyarrow.table(columns, ["input", "alone", "within"]))
    ((row, _),) = read_objects(tmp_path / "s.parquet", content)
    assert row.get("alone") == meant
    assert row["within"] == [{} if meant is None else {"a": meant}, None]


def test_of_two_parquet_columns_with_one_name_neither_is_chosen(chat):
    table = pyarrow.table([["q"], ["a"], ["b"]], ["input", "expected", "expected"])
    ran = chat.run(stored(table), name="s.parquet")
    assert (ran.code, "Two columns are named `expected`" in ran.err) == (2, True)


def test_a_damaged_parquet_file_is_named(chat):
    ran = chat.run(parquet([{"text": "a"}])[:-9], name="s.parquet")
    assert (ran.code, "s.parquet" in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("feature", "value", "meant"),
    [
        ({"mood": CLASS}, {"mood": 1}, {"mood": "good"}),
        ({"_type": "List", "feature": CLASS}, [1, 0], ["good", "bad"]),
        ([{"mood": CLASS}], [{"mood": 0}], [{"mood": "bad"}]),
        ({"_type": "Sequence", "feature": {"mood": CLASS}}, {"mood": [1]}, {"mood": ["good"]}),
    ],
)
def test_a_class_has_its_name_at_any_depth(rows_of, feature, value, meant):
    noted = json.dumps({"info": {"features": {"label": feature}}})
    assert rows_of(parquet([{"label": value}], huggingface=noted)) == [{"label": meant}]


def test_a_field_that_only_other_rows_have_is_not_expected_to_be_null(project):
    labels = [{"total": 1.5}, {"total": 2.5, "merchant": "Rio"}]
    content = parquet([{"note": str(label), "expect": label} for label in labels])
    assert [case.expect for case in plan_of(project, "s.parquet", content).corpus] == labels


def test_a_null_in_a_column_of_json_stays(rows_of):
    column = pyarrow.array(['{"tax": null}'], pyarrow.json_())
    assert rows_of(stored(pyarrow.table({"expect": column}))) == [{"expect": {"tax": None}}]


@pytest.mark.parametrize(
    ("values", "meant"),
    [
        ([50.0, None], ["50", "null"]),
        ([50.0, float("nan")], ["50", "null"]),
        ([50.0, 2.0], ["50.0", "2.0"]),
        ([50.0, None, 2.5], ["50.0", "null", "2.5"]),
        ([datetime(2024, 1, 2), None], ['"2024-01-02"', "null"]),
        (
            [datetime(2024, 1, 2), datetime(2024, 1, 2, 3)],
            ['"2024-01-02T00:00:00"', '"2024-01-02T03:00:00"'],
        ),
    ],
)
def test_whole_numbers_and_dates_are_told_by_their_whole_column(rows_of, values, meant):
    rows = rows_of(stored(pyarrow.table({"a": values})))
    assert [json.dumps(row.get("a")) for row in rows] == meant


def test_the_columns_that_a_data_set_is_split_by_are_read(project):
    rows = [
        {"note": "a", "merchant": "Café/Rio", "critical": True},
        {"note": "b", "merchant": None, "critical": False},
    ]
    table = pyarrow.Table.from_pylist(rows)
    pyarrow.parquet.write_to_dataset(table, project.root / "split", ["merchant", "critical"])
    project.migration["corpus"] = "split"
    cases = make_plans(load_workspace(project.write()), Selection())[0].corpus
    found = {case.input["note"]: (case.expect or None, case.critical) for case in cases}
    assert found == {"a": ({"merchant": "Café/Rio"}, True), "b": (None, False)}


def test_the_row_numbers_of_pandas_are_no_field(rows_of):
    noted = json.dumps({"index_columns": ["index"], "columns": []})
    assert rows_of(parquet([{"index": 4, "a": 1}], pandas=noted)) == [{"a": 1}]
    assert rows_of(parquet([{"index": 4}])) == [{"index": 4}]


PERIODS = json.dumps({"columns": [{"name": "month", "numpy_type": "period[M]"}]})
NO_END = pyarrow.array([2**63 - 1], pyarrow.timestamp("us", "UTC"))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (parquet([{"text": "a", "month": 648}], pandas=PERIODS), "`month` holds periods"),
        (stored(pyarrow.table({"text": ["a"], "until": NO_END})), "such dates"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=["periods", "infinity", "pointer"],
)
def test_what_cannot_be_read_is_refused_with_its_cause(chat, content, said):
    ran = chat.run(content, name="s.parquet")
    assert (ran.code, said in ran.text) == (2, True), ran.text


def test_a_name_may_tell_its_compression(chat):
    chat.run(parquet([{"text": "a"}]), name="s.parquet.gzip")
    assert len(chat.cases) == 1
