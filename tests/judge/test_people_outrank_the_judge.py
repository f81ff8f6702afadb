"""`audit: 0` after people have labelled answers, with a judge that accepts everything."""

from random import Random
from string import ascii_lowercase

import pytest

from testkit.prose import grade, writer


@pytest.fixture
def failed(judged, server):
    """No answer comes twice, so most of them have no label."""
    server.models.update(new=writer("Sorry", lambda n: n % 3, varies=True), grader=grade(True))
    assert judged.audit().code == 1
    return judged


def test_a_candidate_that_people_failed_does_not_pass_by_the_judge(failed):
    failed.judge["audit"] = 0
    assert "`audit: 0` does not undo" in failed.run("migrate").text
    ran = failed.migrate("--fresh")
    assert (ran.code, ran.candidate["free_text"]["standard"]) == (1, "people")
    del failed.cases[0]
    assert failed.migrate().code == 1


def test_a_new_audit_undoes_peoples_fail_only_once_they_have_passed_it(failed, server):
    server.models["new"] = writer("Sorry", varies=True)
    assert failed.migrate("--fresh").code == 3
    failed.judge["audit"] = 0
    assert failed.migrate().code == 1
    del failed.judge["audit"]
    assert failed.audit().code == 0
    assert failed.migrate("--fresh").code == 3
    failed.judge["audit"] = 0
    assert failed.migrate().code == 0


def test_a_repair_that_people_failed_does_not_pass_by_the_judge_on_its_next_try(judged, server):
    rule = "Promise no refund."
    careless = writer("Sorry", lambda n: n % 4, varies=True)
    sly = writer("Alas", lambda n: n % 4, varies=True)
    server.models["new"] = lambda asked: (sly if rule in asked.text else careless)(asked)
    server.models["grader"] = lambda asked: grade("Sorry" not in asked.last)
    judged.add_model("author", f"```\nAnswer the customer. {rule}\n```")
    judged.migration["optimize"] = {"reflection": "author"}
    for n, case in enumerate(judged.cases):
        case["input"] = f"{''.join(Random(n).choices(ascii_lowercase, k=30))}: order {n}?"
    judged.audit()
    judged.label()
    assert [each["verdict"] for each in judged.migrate().migration["candidates"]] == ["fail"] * 2
    judged.judge["audit"] = 0
    ran = judged.migrate("--fresh")
    assert [each["verdict"] for each in ran.migration["candidates"]] == ["fail"] * 2


def test_peoples_fail_ends_with_their_rubric(failed):
    failed.judge |= {"audit": 0, "rubric": "The reply is polite."}
    assert failed.migrate().code == 0


@pytest.mark.parametrize(("choice", "accuracy"), [("neither", lambda a: a < 1), ("both", bool)])
def test_a_label_replaces_the_judges_grade_of_the_same_answer(judged, server, choice, accuracy):
    server.models["grader"] = grade(choice == "neither")
    judged.migrate()
    judged.label(5, lambda *_: choice)
    judged.judge["audit"] = 0
    ran = judged.migrate()
    assert ran.candidate["free_text"]["standard"] == "judge"
    assert accuracy(ran.candidate["accuracy"])


def test_a_label_that_comes_after_the_judges_pass_ends_it(judged):
    judged.migrate()
    row = judged.waiting()[0]
    judged.judge["audit"] = 0
    assert judged.migrate().code == 0
    judged.file("late.csv", f"id,acceptable\n{row['id']},neither\n")
    assert judged.run("review", "--import", "late.csv").code == 0
    assert "PASS no longer holds" in judged.run("apply", "--dry-run").text
