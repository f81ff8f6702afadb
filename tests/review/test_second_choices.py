"""A choice is saved as it was meant: over no one's edit, and in place of the choice before it."""

import json

import pytest

from noworse.testgen.corpus.edit import append_cases, update_cases
from noworse.testgen.corpus.read import read_corpus
from testkit.project import noworse, number_in, right, wrong_on
from tests.review.helpers import harvest, listed, reviewing, saved, signature

SHOP = {"merchant": "Shop 3", "total": 3.5, "tax": None}


def naming(merchant):
    return lambda a: {"merchant": merchant, "total": 3.5} if number_in(a) == 3 else right(a)


@pytest.mark.parametrize("suffix", ["jsonl", "json", "yaml", "csv", "xlsx"])
@pytest.mark.parametrize("judged", [False, True])
def test_a_label_added_by_hand_while_the_page_is_open_is_kept(logs, server, suffix, judged):
    server.models["new"] = wrong_on(lambda number: number in (3, 4))
    logs.write()
    append_cases(path := logs.root / f"other.{suffix}", logs.cases, signature())
    logs.migration["corpus"] = path.name
    harvest(logs)
    with reviewing() as visitor:
        index = visitor.index_of("Shop 3")
        assert not judged or visitor.choose(index, "both") is None
        case = read_corpus([path], signature())[3]
        update_cases([(case, {"expect": {"total": 77}})], signature())
        assert visitor.choose(1 - index, "both") is None
        content = path.read_bytes()
        assert "not saved" in visitor.choose(index, "left")
        assert "edited" in visitor.items()[index]["closed"]
        assert path.read_bytes() == content


def test_a_corpus_that_is_half_edited_says_where_and_works_again_once_fixed(one):
    path = one.root / "corpus/cases.jsonl"
    text = path.read_text()
    with reviewing() as visitor:
        path.write_text(text + "{")
        assert "cases.jsonl:13" in visitor.choose(0, "both")
        path.write_text(text)
        assert visitor.choose(0, "both") is None


def test_a_choice_from_a_second_review_is_seen_before_it_can_be_replaced(one):
    with reviewing() as first, reviewing() as second:
        second.reject_all_with("Nowhere")
        assert "not saved" in first.choose(0, "neither")
        assert saved(one)["c3"]["expect"] == SHOP
        assert first.items()[0]["choice"] == first.side_without(0, "Nowhere")
        assert first.choose(0, "neither") is None
    assert "expect" not in saved(one)["c3"]


CHOICES = {
    "left": {},
    "both": {},
    "neither": {},
    "corrected": {"expect": '{"total": 4}', "assertion": "this.tax == 1"},
}


@pytest.mark.parametrize("first", CHOICES)
@pytest.mark.parametrize("labelled", [False, True])
def test_a_second_choice_replaces_the_first_after_a_restart_too(logs, server, first, labelled):
    own = {"positive": "this.total > 0"} if labelled else {}
    logs.cases[3] |= {"expect": SHOP, "assert": own} if labelled else {}
    server.models["new"] = wrong_on(lambda number: number == 3)
    harvest(logs, "--all")
    with reviewing() as visitor:
        assert visitor.choose(0, first, **CHOICES[first]) is None
    with reviewing() as visitor:
        assert visitor.items()[0]["choice"]
        assert visitor.choose(0, "corrected", expect=json.dumps(SHOP)) is None
    record = saved(logs)["c3"]
    assert (record["expect"], record.get("assert", {})) == (SHOP, own)
    assert "also_accept" not in record


def test_a_typed_assertion_leaves_those_that_the_case_had(project, server):
    project.cases[3]["assert"] = {"correct_1": "this.total > 0"}
    server.models["new"] = wrong_on(lambda number: number == 3)
    harvest(project, "--all")
    with reviewing() as visitor:
        assert visitor.choose(0, "corrected", assertion="this.total < 9") is None
    assert list(saved(project)["c3"]["assert"].values()) == ["this.total > 0", "this.total < 9"]


def test_a_choice_whose_label_was_since_edited_is_not_reopened(one):
    with reviewing() as visitor:
        visitor.reject_all_with("Nowhere")
    assert "--again" in noworse("review").text
    path = one.root / "corpus/cases.jsonl"
    path.write_text(path.read_text().replace('"total": 3.5', '"total": 35'))
    with reviewing() as visitor:
        assert visitor.items() == []


@pytest.mark.parametrize("assertion", ["this.total >", "this.total = 1", "(this.total > 1"])
def test_a_syntax_error_is_called_one(one, assertion):
    with reviewing() as visitor:
        assert "syntax error" in visitor.choose(0, "corrected", assertion=assertion)
        assert "thus" in visitor.choose(0, "corrected", assertion="thus.total > 1")


def test_a_label_that_contradicts_a_case_with_the_same_input_is_refused(logs, server):
    logs.cases.append({**logs.cases[3], "id": "twin", "expect": SHOP})
    server.models["new"] = wrong_on(lambda number: number == 3)
    harvest(logs)
    with reviewing() as visitor:
        assert "same input" in visitor.choose(0, visitor.side_without(0, "Shop"))


def with_second_candidate(project, merchant):
    project.add_model("other", naming(merchant))
    project.migration["candidates"].append("other")
    harvest(project)


def test_two_candidates_that_answer_alike_show_as_one_answer(one):
    with_second_candidate(one, "Nowhere")
    with reviewing() as visitor:
        [item] = visitor.items()
        assert not item["others"]
        visitor.reject_all_with("Nowhere")
    assert [row["review"] for row in listed().json["disagreements"]] == ["old", "old"]


def test_three_answers_show_once_each_and_none_rules_out_all_three(one):
    with_second_candidate(one, "Elsewhere")
    with reviewing() as visitor:
        [item] = visitor.items()
        shown = [side[0]["text"] for side in (item["left"], item["right"], *item["others"])]
        assert sorted(shown) == ["Elsewhere", "Nowhere", "Shop 3"]
        assert "3 answers" in visitor.choose(0, "left")
        assert visitor.choose(0, "neither") is None
    assert len(saved(one)["c3"]["assert"]) == 3
    assert sorted(saved(one)["c3"]["models_seen_failing"]) == ["new", "old", "other"]


def test_a_later_candidate_that_is_ruled_out_leaves_the_earlier_ruling(one):
    with reviewing() as visitor:
        assert visitor.choose(0, "neither") is None
    one.cases = list(saved(one).values())
    one.add_model("other", naming("Elsewhere"))
    one.migration["candidates"] = ["other"]
    harvest(one, "--all")
    with reviewing() as visitor:
        assert visitor.choose(0, "neither") is None
    rules = " ".join(saved(one)["c3"]["assert"].values())
    assert all(name in rules for name in ("Shop 3", "Nowhere", "Elsewhere"))


def test_one_choice_settles_a_broken_label_and_a_field_that_it_left_open(project, server):
    server.models["new"] = naming("Nowhere")
    project.add_model(
        "other", lambda a: json.loads(right(a)) | {"tax": 1 if "3" in a.last else None}
    )
    project.cases = project.cases[:12]
    project.migration["candidates"].append("other")
    harvest(project, "--all")
    with reviewing() as visitor:
        visitor.reject_all_with("Nowhere")
    record = saved(project)["c3"]
    assert {each["tax"] for each in (record["expect"], *record["also_accept"])} == {None, 1}
    assert record["models_seen_failing"] == ["new"]


@pytest.mark.parametrize("choice", ["both", "neither"])
def test_the_saved_label_does_not_tell_which_answer_was_the_incumbents(logs, server, choice):
    shown = []
    for old, new in ("AB", "BA"):
        server.models.update(old=naming(old), new=naming(new))
        harvest(logs, "--fresh")
        with reviewing() as visitor:
            assert visitor.choose(0, choice) is None
            shown.append(visitor.items()[0]["label"])
    assert shown[0] == shown[1]
