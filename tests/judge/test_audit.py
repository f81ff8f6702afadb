"""Free text from `migrate` to a verdict, where people decide."""

import json
import time

from testkit.project import noworse
from testkit.prose import RUBRIC, grade, number_in, writer


def test_an_equal_model_passes_after_one_review_with_no_further_call(prose, server):
    first = prose.migrate()
    assert (first.code, first.migration["standard"]) == (3, "people")
    assert first.migration["awaiting_review"] == len(prose.waiting()) > 0
    assert "noworse review" in first.candidate["reasons"][0]
    assert noworse("apply", "--dry-run").code != 0
    prose.label()
    calls = len(server.asked)
    ran = prose.migrate()
    assert (ran.code, ran.migration["awaiting_review"], ran.migration["unjudged"]) == (0, 0, [])
    assert len(server.asked) == calls
    assert noworse("apply", "--dry-run").code == 0


def test_a_judge_that_accepts_everything_cannot_buy_a_pass(judged, server):
    server.models.update(new=writer("Sorry to hear", lambda n: n % 3), grader=grade(True))
    ran = judged.audit()
    assert (ran.code, ran.check("accuracy_drop")["verdict"]) == (1, "fail")
    judge = ran.candidate["free_text"]["judge"]
    assert (judge["drop"], judge["too_harsh"]) == (0, 0)
    assert judge["agreement"] == 1 - judge["too_kind"] / judge["compared"] < 0.9


def test_a_judge_that_hates_the_candidate_cannot_fail_it(judged, server):
    server.models["grader"] = lambda asked: grade("Sorry" not in asked.last)
    assert judged.audit().code == 0


def test_too_few_labels_give_the_bound_that_was_reached_and_what_is_left(prose, server):
    server.models["new"] = writer("Sorry to hear", varies=True)
    prose.migrate()
    prose.label(5)
    ran = prose.migrate()
    assert (ran.code, ran.candidate["free_text"]["labelled"]) == (3, 5)
    assert ran.check("accuracy_drop")["interval"][1] > 0.2
    assert "will likely be enough" in ran.candidate["reasons"][0]


def test_labels_still_count_when_the_review_takes_days(judged, server, monkeypatch):
    server.models.update(old=writer("Thanks", varies=True), new=writer("Sorry", varies=True))
    judged.migrate()
    judged.label()
    grades, now = len(server.calls("grader")), time.time
    monkeypatch.setattr(time, "time", lambda: now() + 3 * 24 * 3600)
    assert judged.migrate().code == 0
    assert len(server.calls("grader")) == grades
    assert judged.migrate("--fresh").code == 3


def test_no_answer_is_shown_twice_with_several_candidates_or_in_a_later_run(prose):
    prose.add_model("other", writer("Good of you to ask", lambda n: n % 3))
    prose.migration["candidates"].append("other")
    prose.migrate()
    rows = prose.label(10) + prose.label()
    answers = [answer for row in rows for answer in {row["left"], row["right"]}]
    assert len(answers) == len(set(answers))
    ran = prose.migrate("--fresh")
    assert [each["verdict"] for each in ran.migration["candidates"]] == ["pass", "fail"]


def test_another_rubric_needs_new_labels_and_ends_the_pass(prose):
    assert prose.audit().code == 0
    prose.judge["rubric"] = "The reply is polite."
    assert prose.run("apply", "--dry-run").code != 0
    assert prose.migrate().code == 3


def test_a_case_may_have_its_own_rubric(judged, server):
    for case in judged.cases[::2]:
        case["rubric"] = "The reply names the order."
    judged.migrate()
    for asked in server.calls("grader"):
        assert (RUBRIC in asked.messages[0][1]) == bool(number_in(asked) % 2)
    assert {row["rubric"] for row in judged.waiting()} == {RUBRIC, "The reply names the order."}


def test_a_call_must_meet_its_assertions_too(prose, server):
    """Neither kind of fault alone is over the margin."""
    prose.migration |= {"assert": {"calm": '"!" not in this.text'}, "max_repeats": 30}
    good, loud = writer("Sorry", lambda n: n % 40 < 7), writer("Sorry!")
    server.models["new"] = lambda asked: (loud if number_in(asked) >= 33 else good)(asked)
    ran = prose.audit()
    assert ran.check("accuracy_drop")["verdict"] == "fail"


def test_a_guard_fails_a_candidate_before_anyone_reads_a_pair(prose, server):
    server.models["new"] = "I'm sorry, but I can't help with that."
    ran = prose.migrate()
    assert (ran.code, ran.migration["awaiting_review"]) == (1, 0)
    assert noworse("report", "--budget", "accuracy_drop=0.99").code != 0


def test_bad_text_on_one_critical_case_fails_the_candidate(prose, server):
    prose.cases[7]["critical"] = True
    server.models["new"] = writer("Sorry to hear", lambda n: n == 7)
    prose.migrate()
    assert "order 7?" in json.dumps(prose.label(1))
    ran = prose.migrate()
    assert (ran.code, ran.candidate["critical_failed"]) == (1, ["c7"])


def test_a_limit_on_a_tag_holds_for_its_free_text(prose, server):
    for case in prose.cases[:4]:
        case["tags"] = ["refund"]
    prose.migration["budget"]["tags"] = {"refund": {"accuracy_drop": 0.3}}
    server.models["new"] = writer("Sorry to hear", lambda n: n < 4)
    ran = prose.audit()
    assert [c["tag"] for c in ran.candidate["checks"] if c["verdict"] == "fail"] == ["refund"]


def test_identical_answers_need_only_a_spot_check_and_shared_nonsense_passes_nothing(prose, server):
    server.models["new"] = server.models["old"]
    assert prose.migrate().migration["awaiting_review"] == 3
    prose.label(choose=lambda *_: "neither")
    assert "incumbent passed no case" in prose.migrate().candidate["reasons"][0]
    prose.judge["rubric"] = "The reply is polite."
    assert prose.audit().code == 0


def test_another_judge_does_not_rescore_the_pairs_that_people_read(judged, server):
    server.models["new"] = writer("Sorry to hear", lambda n: n % 5 == 0, varies=True)
    judged.migrate()
    judged.label(15)
    before = judged.migrate().check("accuracy_drop")["interval"]
    judged.add_model("kind", grade(True))
    judged.judge |= {"model": "kind", "audit": "90%"}
    assert judged.migrate().check("accuracy_drop")["interval"] == before


def test_in_a_baml_result_the_named_field_is_judged_and_the_rest_is_scored(project, server):
    project.baml = project.baml.replace("tax float?", "reply string")
    project.migration["judge"] = {
        "rubric": RUBRIC,
        "fields": "reply",
        "model": "grader",
        "audit": 0,
    }
    project.add_model("grader", lambda asked: grade("No" not in json.loads(asked.last)["answer"]))
    project.migration["budget"]["cost_ratio"] = 5
    right = server.models["old"]

    def replying(text):
        return lambda asked: json.loads(right(asked)) | {"reply": text}

    server.models.update(old=replying("Done"), new=replying("That is filed, and nothing is due."))
    ran = project.migrate()
    assert (ran.code, ran.candidate["disagreements"]) == (0, [])
    server.models["new"] = replying("No")
    assert project.migrate("--fresh").code == 1


def test_an_apps_free_text_is_judged(judged):
    judged.file(
        "bot.py",
        "import json, os, urllib.request as http\n"
        "def answer(question):\n"
        "    body = {'model': 'old', 'messages': [{'role': 'user', 'content': question}]}\n"
        "    url = os.environ['OPENAI_BASE_URL'] + '/chat/completions'\n"
        "    key = {'Authorization': 'Bearer ' + os.environ['OPENAI_API_KEY']}\n"
        "    headers = key | {'Content-Type': 'application/json'}\n"
        "    request = http.Request(url, json.dumps(body).encode(), headers)\n"
        "    reply = json.load(http.urlopen(request))\n"
        "    return {'reply': reply['choices'][0]['message']['content'], 'done': True}\n",
    )
    del judged.migration["chat"]
    judged.migration["app"] = {"call": "bot:answer"}
    first = judged.migrate()
    assert first.candidate["free_text"]["judge"]["drop"] == 0
    assert judged.label()[0]["left"].endswith("today.")
    assert judged.migrate().code == 0


def test_prose_without_a_judge_points_to_one(prose):
    del prose.migration["judge"]
    assert "`judge:`" in prose.migrate().candidate["reasons"][0]


def test_as_a_sample_of_traffic_each_case_is_drawn_once(prose):
    prose.migration["claim"] = "traffic"
    ran = prose.audit()
    assert ran.check("accuracy_drop")["verdict"] == "pass"
    assert ran.candidate["free_text"]["pairs"] == 40


def test_a_pinned_incumbent_is_not_called(prose, server):
    assert prose.run("pin", "--repeats", "3").code == 0
    del server.models["old"]
    server.asked.clear()
    assert prose.audit().code == 0
    assert server.calls("old") == []


def test_bad_text_on_one_tag_fails_its_guard_behind_a_good_average(prose, server):
    for case in prose.cases[:8]:
        case["tags"] = ["refund"]
    server.models.update(
        old=writer("Thanks", lambda n: n >= 32), new=writer("Sorry", lambda n: n < 8)
    )
    ran = prose.audit()
    assert [c["tag"] for c in ran.candidate["checks"] if c["verdict"] == "fail"] == ["refund"]


def test_a_reply_is_shown_with_the_tool_calls_that_it_speaks_of(shop):
    shop.migration["judge"] = {"rubric": RUBRIC}
    assert shop.migrate().code == 3
    noworse("review", "--export", "pairs.jsonl")
    rows = [json.loads(line) for line in (shop.root / "pairs.jsonl").read_text().splitlines()]
    assert any({"text", "calls"} == row["left"].keys() for row in rows if "calls" in row["left"])


def test_enough_pairs_are_prepared_for_the_limit_on_a_small_tag(prose, server):
    for case in prose.cases[:4]:
        case["tags"] = ["refund"]
    prose.migration["budget"]["tags"] = {"refund": {"accuracy_drop": 0.15}}
    assert prose.audit().code == 0
