import json
import re
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from testkit.project import noworse, number_in, right, wrong, wrong_on
from testkit.refund_agent import instead_of
from testkit.server import Call, Say
from tests.review.helpers import Visitor, failing, harvest, listed, reviewing, saved, unlabelled


def accuracies():
    """On every labelled case, whether or not the gate would count it."""
    noworse("migrate", "--exhaustive")
    [row] = noworse("history", "--json").json["cases"] or [None]
    assert row is None, "review and the gate differ on who passes"
    return failing(), failing("Old")


@pytest.mark.parametrize(
    ("rejected", "outcome"),
    [("Nowhere", (["c3"], [])), ("Shop 3", ([], ["c3"])), ("nothing", ([], []))],
)
def test_a_choice_is_in_the_corpus_at_once_and_the_gate_scores_by_it(one, rejected, outcome):
    with reviewing() as visitor:
        visitor.reject_all_with(rejected)
        assert saved(one)["c3"]["provenance"] == "differential-run"
    assert accuracies() == outcome
    assert "Nothing awaits review" in noworse("review").text


def test_a_legitimate_second_outcome_widens_a_label_and_is_logged(project, server):
    server.models["new"] = wrong_on(lambda number: number == 3)
    harvest(project, "--all")
    with reviewing() as visitor:
        assert visitor.choose(0, "both") is None
    record = saved(project)["c3"]
    assert record["expect"] == project.cases[3]["expect"]
    assert record["also_accept"] == [{"merchant": "Nowhere", "total": 3.5, "tax": None}]
    assert "provenance" not in record
    assert "`c3`" in (project.root / "corpus/CHANGELOG.expense.md").read_text()


def test_neither_rules_out_both_answers_but_no_third(one, server):
    with reviewing() as visitor:
        assert visitor.choose(0, "neither") is None
    assert accuracies() == ([], [])
    assert saved(one)["c3"]["models_seen_failing"] == ["old", "new"]
    server.models["new"] = {"merchant": "A third", "total": 3.5}
    assert noworse("migrate", "--json", "--exhaustive", "--fresh").candidate["fixed"] == ["c3"]


def test_a_corrected_label_is_checked_before_it_is_saved(one):
    with reviewing() as visitor:
        assert "vacuous" in visitor.choose(0, "corrected", expect="{}")
        assert "total" in visitor.choose(0, "corrected", expect='{"totl": 1}')
        assert list(saved(one).values()) == one.cases
        assert visitor.choose(0, "corrected", expect='{"total": 4}') is None
    assert saved(one)["c3"]["expect"] == {"total": 4}


@pytest.mark.parametrize("first", ["left", "right", "both", "neither", "corrected"])
def test_a_choice_that_is_changed_leaves_no_trace(one, first):
    with reviewing() as visitor:
        assert visitor.choose(0, first, expect='{"total": 4}', assertion="this.tax == 1") is None
        visitor.reject_all_with("Nowhere")
    record = saved(one)["c3"]
    assert record["expect"] == {"merchant": "Shop 3", "total": 3.5, "tax": None}
    assert not record.keys() & {"assert", "also_accept"}
    assert (record["models_seen_passing"], record["models_seen_failing"]) == (["old"], ["new"])


def test_an_answer_that_breaks_the_migrations_rule_cannot_become_a_label(logs, server):
    logs.migration["assert"] = {"somewhere": 'this.merchant != "Nowhere"'}
    server.models["new"] = wrong_on(lambda number: number == 3)
    harvest(logs)
    with reviewing() as visitor:
        assert "breaks `somewhere`" in visitor.choose(0, visitor.side_without(0, "Shop"))


def test_free_text_stays_out_of_a_label(logs, server):
    logs.baml = logs.baml.replace("tax float?", "why string")
    why = {"why": "That is what the note says."}
    server.models["old"] = lambda asked: json.loads(right(asked)) | why
    server.models["new"] = lambda asked: json.loads(wrong(asked)) | why
    logs.cases = logs.cases[3:4]
    harvest(logs)
    with reviewing() as visitor:
        visitor.reject_all_with("Nowhere")
    assert saved(logs)["c3"]["expect"] == {"merchant": "Shop 3", "total": 3.5}


@pytest.mark.parametrize(
    ("result", "old", "new"),
    [
        ('"a" | "b" | "c"', "a", "b"),
        ("int?", "null", "0"),
        ("int[]", "[]", "[1, 2]"),
        ("map<string, int>", '{"a.b": 1}', '{"a.b": 1, "c": 2}'),
        ("Expense[]", '[{"merchant": "A", "total": 1}]', '[{"merchant": "B", "total": 1}]'),
        ("int @check(small, {{ this < 5 }})", "1", "7"),
    ],
)
def test_any_type_of_result_can_be_labelled(logs, server, result, old, new):
    logs.baml, logs.cases = logs.baml.replace("-> Expense", f"-> {result}"), logs.cases[3:4]
    server.models.update(old=old, new=new)
    harvest(logs)
    outcomes = []
    with reviewing() as visitor:
        for choice in ("left", "neither", "right"):
            assert visitor.choose(0, choice) is None
            noworse("migrate", "--exhaustive")
            assert not noworse("history", "--json").json["cases"]
            outcomes.append(sorted(saved(logs)["c3"]["models_seen_failing"]))
    assert sorted(outcomes) == [["new"], ["new", "old"], ["old"]]


def test_nothing_that_the_server_sends_tells_which_model_said_what(logs, server):
    def reply(asked):
        signed = {"merchant": "I am zeta-9, or Claude Sonnet 5", "total": 1}
        return [signed, Say("{", finish="length"), Say(finish="refusal")][number_in(asked) % 3]

    logs.cases = [unlabelled(number) for number in range(45)]
    logs.add_model("zeta-9", reply)
    logs.migration["candidates"] = ["zeta-9"]
    harvest(logs)
    with reviewing() as visitor:
        items = visitor.items()
        files = [visitor.send(name)[1] for name in ("", "review.js", "progress")]
        said = [visitor.choose(index, "both") or "" for index in range(6)]
    traffic = json.dumps([items, said]) + "".join(files).replace("new Error", "")
    telling = r"zeta|claude|\bold\b|\bnew\b(?! [FP])|incumbent|candidate|_fails|refusal|truncat"
    assert not re.search(telling, traffic, re.IGNORECASE)
    # Each of these would come about by chance less than once in a billion runs.
    assert {"Shop" in json.dumps(item["left"]) for item in items} == {True, False}
    order = [item["input"][0]["text"] for item in items]
    assert order != [case["input"]["note"] for case in logs.cases]


def test_the_view_is_the_same_whichever_model_gave_which_answer(logs, server):
    logs.cases, views = logs.cases[:1], []
    for old, new in ((right, wrong), (wrong, right)):
        server.models.update(old=old, new=new)
        harvest(logs, "--fresh")
        seen = set()
        while len(seen) < 2:
            with reviewing() as visitor:
                seen.add(visitor.send("items/0")[1])
        views.append(seen)
    assert views[0] == views[1]


def test_only_the_page_at_the_printed_address_is_served(one):
    with reviewing() as visitor:
        address, vote = urlsplit(visitor.url), {"choice": "both"}
        stranger = Visitor(f"http://{address.netloc}/")
        assert address.hostname == "127.0.0.1"
        for body in (None, vote):
            assert stranger.send("items/0", body)[0] == stranger.send("x/items/0", body)[0] == 403
            assert visitor.send("items/0", body, Host=f"other.test:{address.port}")[0] == 403
            assert visitor.send("items/0", body, Origin="http://other.test")[0] == 403
            assert visitor.send("items/0", body, Origin="null")[0] == 403
        assert visitor.send("../../migrations.yaml")[0] == visitor.send("items/1")[0] == 404
        assert visitor.send("items/0", b"\xff{")[0] == 400
        assert visitor.send("items/0", {"choice": "old"})[0] == 400
    assert list(saved(one).values()) == one.cases


def test_the_command_serves_until_it_is_interrupted(one):
    command = [sys.executable, "-c", "from noworse.harness.cli import main; main()", "review"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[-1]
            Visitor(url).reject_all_with("Nowhere")
        finally:
            process.send_signal(signal.SIGINT)
        assert "Reviewed 1 of 1" in process.stdout.read()
    assert (process.returncode, listed().json["disagreements"][0]["review"]) == (0, "old")


def test_a_port_that_is_taken_is_explained(one):
    with reviewing() as visitor:
        ran = noworse("review", "--port", urlsplit(visitor.url).port)
    assert ran.code == 2
    assert "Leave out --port" in ran.text


def test_an_image_is_shown_and_its_case_keeps_its_reference(logs, server):
    logs.baml = logs.baml.replace("note: string", "note: image")
    logs.file("corpus/scan.png", b"\x89PNG\r\n\x1a\n" + bytes(20))
    logs.cases = [{"id": "scan", "input": {"note": {"file": "scan.png"}}}]
    server.models.update(old={"merchant": "Google", "total": 1}, new={"merchant": "X", "total": 1})
    harvest(logs)
    with reviewing() as visitor:
        [item] = visitor.items()
        assert item["input"][0]["image"].startswith("data:image/png;base64,iVBOR")
        assert "Google" in json.dumps([item["left"], item["right"]])
        assert visitor.choose(0, "corrected", expect='{"total": 2}') is None
    assert saved(logs)["scan"]["input"] == logs.cases[0]["input"]


def test_a_chat_is_shown_call_by_call_without_the_providers_call_ids(shop, server):
    [only] = shop.keep("eligible", 1)
    del only["expect"], only["forbid"]
    handover = {"order_id": "A1041", "reason": "over_limit"}
    server.models["new"] = instead_of("issue_refund", lambda *_: Call("escalate", handover, "tu_1"))
    harvest(shop)
    with reviewing() as visitor:
        [item] = visitor.items()
        assert visitor.choose(0, "neither") is None
        visitor.reject_all_with("escalate")
    marked = [f["text"] for f in item["left"] + item["right"] if f["differs"] and f["telling"]]
    assert sorted(text.split()[0] for text in marked) == ["escalate", "issue_refund"]
    assert not re.search("tu_1|call_", json.dumps(item))
    assert saved(shop)["eligible-0"]["expect"]["calls"][-1]["name"] == "issue_refund"


def test_a_second_candidates_answer_can_widen_what_the_first_review_wrote(one):
    one.add_model("other", lambda a: json.loads(right(a)) | {"tax": 1 if "3" in a.last else None})
    one.migration["candidates"].append("other")
    harvest(one)
    with reviewing() as visitor:
        visitor.reject_all_with("Nowhere")
    record = saved(one)["c3"]
    assert {each["tax"] for each in (record["expect"], *record["also_accept"])} == {None, 1}
    assert record["models_seen_failing"] == ["new"]
