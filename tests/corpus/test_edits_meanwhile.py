"""What a person writes into a file after noworse has read it is never overwritten."""

import pytest

from noworse.core.errors import InputError
from noworse.testgen.corpus import edit
from noworse.testgen.corpus.edit import append_cases, delete_cases, update_cases
from noworse.testgen.corpus.read import read_corpus
from tests.corpus.signatures import EXPENSE


@pytest.fixture(params=["jsonl", "json", "yaml", "csv", "xlsx"])
def path(request, tmp_path):
    path = tmp_path / f"cases.{request.param}"
    append_cases(path, [{"id": name, "input": {"receipt": name}} for name in "ab"], EXPENSE)
    return path


@pytest.mark.parametrize("edited", [{"expect": {"total": 7}}, {"assert": "this.total > 1"}])
def test_a_label_that_was_added_meanwhile_refuses_an_update_and_a_deletion(path, edited):
    case, _ = read_corpus([path], EXPENSE)
    update_cases([(case, edited)], EXPENSE)
    content = path.read_bytes()
    with pytest.raises(InputError, match="has been edited since"):
        update_cases([(case, {"expect": {"merchant": "A"}})], EXPENSE)
    with pytest.raises(InputError, match="has been edited since"):
        delete_cases([case], EXPENSE)
    assert path.read_bytes() == content


def test_an_edit_of_another_key_or_case_is_kept_and_stops_nothing(path):
    case, other = read_corpus([path], EXPENSE)
    update_cases([(case, {"tags": ["x"]}), (other, {"expect": {"total": 7}})], EXPENSE)
    [now] = update_cases([(case, {"expect": {"total": 1}})], EXPENSE)
    assert (now.tags, now.expect) == (("x",), {"total": 1})
    assert [each.expect["total"] for each in read_corpus([path], EXPENSE)] == [1, 7]


def test_a_file_that_is_saved_during_an_edit_is_left_as_it_was_saved(tmp_path, monkeypatch):
    (path := tmp_path / "c.jsonl").write_text('{"input": "a"}\n')
    [case], edit_lines = read_corpus([path], EXPENSE), edit.edit_json_lines

    def slowly(*arguments):
        path.write_text('{"input": "a"}\n{"input": "b"}\n')
        return edit_lines(*arguments)

    monkeypatch.setattr(edit, "edit_json_lines", slowly)
    with pytest.raises(InputError, match="saved by another program"):
        update_cases([(case, {"critical": True})], EXPENSE)
    assert len(read_corpus([path], EXPENSE)) == 2
