"""What the first release wrote must open, and still be of use, in every later one.

Commit 21de303 wrote all that is in `function_1/` and `chat_1/`, for the `project/` there. Those
files never change: if a test here fails, users' files have stopped working. A new format gets new
fixtures beside these. To stay small, each `store.sql` keeps only the first two repeats of a case.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from noworse import Action, InputError, Router
from testkit.project import noworse
from testkit.report_text import beside, reports
from testkit.server import Call
from tests.formats.frozen import HERE, corpus, listed, printed, restore


class Kind:
    """Models that get every request right, but for the one whose number is `wrong_on`."""

    def model(self, wrong_on=None):
        def reply(asked):
            words = [text for role, text in asked.messages if role == "user"][-1]
            number = int(re.search(r"\d+", words)[0])
            return self.reply(asked, number, wrong=number == wrong_on)

        return reply

    def restore(self, name):
        restore(self.folder, name)

    def restore_disagreements(self):
        self.restore("disagreements")
        shutil.copy(self.folder / "reviewed_cases.jsonl", "corpus/cases.jsonl")


class Function(Kind):
    folder, name, candidate = HERE / "function_1", "expense", "New"
    sampled, in_canary = "log-c6dea05da4b350fe", (40, 41, 44, 47)
    counts = (("candidate", 5), ("incumbent", 8), ("sampled", 3), ("signal:complaint", 1))

    def reply(self, asked, number, wrong):
        return {"merchant": "Nowhere" if wrong else f"Shop {number}", "total": number + 0.5}

    def ask(self, router, number):
        return router.call({"note": f"Shop {number}: paid {number}.50"}, user=f"user-{number}")

    def is_right(self, answer, number):
        return (answer.value["merchant"], answer.value["total"]) == (f"Shop {number}", number + 0.5)


class Chat(Kind):
    folder, name, candidate = HERE / "chat_1", "refund", "new"
    sampled, in_canary = "log-1339ef7df54fbd87", (42, 43, 44, 45, 46, 47)
    counts = (("candidate", 7), ("incumbent", 7), ("sampled", 4), ("signal:complaint", 1))

    def reply(self, asked, number, wrong):
        order, done = {"order_id": f"A{number}", "amount_cents": number * 100}, asked.exchanges
        if wrong:
            return Call("escalate", {"reason": "Unsure."})
        if not done:
            return Call("request_approval", order)
        return Call("issue_refund", order) if done[-1].result.get("approved") else "That is all."

    def ask(self, router, number):
        messages = [{"role": "user", "content": f"Refund A{number}, please."}]
        return router.chat(messages, user=f"user-{number}")

    def is_right(self, answer, number):
        [call] = answer.message["tool_calls"]
        return json.loads(call["function"]["arguments"])["order_id"] == f"A{number}"


@pytest.fixture(params=[Function(), Chat()], ids=["function", "chat"])
def kind(request, proxy, open_project, monkeypatch):
    kind = request.param
    open_project(kind.folder)
    monkeypatch.setattr(sys, "path", [*sys.path])
    proxy.models = {"old": kind.model(), "new": kind.model()}
    yield kind
    sys.modules.pop("frozen_shop", None)


@pytest.fixture
def release(kind, tmp_path, monkeypatch):
    """A production folder, which holds only the release and the app's own Python."""
    (app := tmp_path / "app").mkdir()
    for module in Path().glob("*.py"):
        shutil.copy(module, app)
    monkeypatch.chdir(app)
    return Path(shutil.copy(kind.folder / "release.json", app))


def test_a_pin_stands_in_for_an_incumbent_that_is_gone(kind, proxy):
    Path("pins").mkdir()
    shutil.copy(kind.folder / "pin.jsonl", f"pins/{kind.name}.jsonl")
    del proxy.models["old"]
    ran = noworse("migrate", "--json")
    assert ran.findings("pinned")
    assert not proxy.calls("old")
    incumbent = ran.migration["incumbent"]
    # It missed one input. Two cases that share an input count once.
    inputs = 12 - len(ran.findings("duplicate"))
    assert (incumbent["accuracy"], incumbent["errors"]) == ((inputs - 1) / inputs, 0)
    assert (ran.candidate["accuracy"], ran.check("accuracy_drop")["verdict"]) == (1, "pass")


def test_a_stored_pass_is_reported(kind, proxy):
    kind.restore("store")
    ran = noworse("report", "--json")
    assert (ran.code, ran.candidate["name"]) == (0, kind.candidate)
    assert (ran.migration["incumbent"]["accuracy"], ran.candidate["accuracy"]) == (11 / 12, 1)
    assert "PASS" in noworse("report").text
    for text in reports().values():
        [(basis, old, new)] = beside(text, kind.candidate)
        assert (basis, old.accuracy, new.accuracy) == ("all 12 cases", 91.7, 100)
    assert not proxy.asked


def test_a_stored_pass_still_unlocks_apply(kind):
    kind.restore("store")
    changes = printed("apply", "--dry-run")
    run = printed("report")["run"]
    assert changes["applied"] == [{"name": kind.name, "candidate": kind.candidate, "run": run}]
    assert re.search(rf"^\+.* {kind.candidate}$", changes["diff"], re.MULTILINE)


def test_a_stored_pass_still_unlocks_a_canary(kind):
    kind.restore("store")
    status = printed("rollout", "canary", "100%")
    assert (status["stage"], status["run"]) == ("canary", printed("report")["run"])
    with Router() as router:
        assert kind.ask(router, 40).side == "candidate"


def test_a_case_is_triaged_from_the_stored_calls_of_a_run(kind, proxy):
    kind.restore("store")
    assert printed("triage", "c7", "--bucket", "A", "--critical")["bucket"] == "A"
    assert corpus()["c7"]["models_seen_failing"] == ["old"]
    assert not proxy.asked


def test_stored_disagreements_are_listed_with_their_reviews(kind):
    kind.restore_disagreements()
    reviews = {id: row["review"] for id, row in listed().items()}
    assert reviews == {"c7": None, "open": None, "reviewed": "old", kind.sampled: None}


def test_stored_disagreements_can_be_triaged(kind, proxy):
    kind.restore_disagreements()
    printed("triage", "reviewed", "--bucket", "A")
    printed("triage", "open", "--bucket", "A", "--accept", "old")
    printed("triage", kind.sampled, "--bucket", "A", "--accept", "old")
    for id in ("reviewed", "open", kind.sampled):
        case = corpus()[id]
        assert (case["bucket"], case["models_seen_failing"]) == ("A", ["new"])
        assert case["expect"]
    assert list(listed()) == ["c7"]
    assert "already in bucket C" in noworse("triage", "filed", "--bucket", "A").text
    assert not proxy.asked


def test_the_open_ones_of_the_stored_disagreements_can_be_reviewed(kind):
    kind.restore_disagreements()
    command = [Path(sys.executable).with_name("noworse"), "review", "--no-browser"]
    direct = build_opener(ProxyHandler({}))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as review:
        try:
            *words, url = review.stdout.readline().split()
            assert words[:2] == ["3", "cases"]
            for index in range(3):
                for body in (None, b'{"choice": "left"}'):
                    direct.open(Request(f"{url}items/{index}", body), timeout=60).close()
        finally:
            review.terminate()
    assert [row["review"] in ("old", "new") for row in listed().values()] == [True] * 4


def test_a_live_store_gives_its_stage_its_history_and_its_counts(kind):
    kind.restore("live")
    status = printed("rollout", "status")
    assert (status["stage"], status["share"], status["drilled"]) == ("canary", 0.5, True)
    assert (status["candidate"], status["queued"]) == (kind.candidate, 3)
    assert status["triggers"]["signals"] == {"complaint": 5}
    assert status["counts"] == dict(kind.counts)
    assert [(each["stage"], each["share"], each["reason"]) for each in status["history"][-3:]] == [
        ("rolled_back", 0, "Too slow in Zürich."),
        ("canary", 0.1, None),
        ("shadow", 1, None),
    ]


def test_a_running_canary_keeps_its_users_and_goes_on_counting(kind):
    kind.restore("live")
    with Router() as router:
        answers = {number: kind.ask(router, number) for number in range(40, 48)}
    assert [n for n, answer in answers.items() if answer.model == "new"] == [*kind.in_canary]
    assert all(kind.is_right(answer, number) for number, answer in answers.items())
    status = printed("rollout", "status")
    assert status["stage"] == "canary"
    assert status["counts"]["candidate"] == dict(kind.counts)["candidate"] + len(kind.in_canary)


def test_a_drilled_canary_can_be_promoted_and_rolled_back(kind):
    kind.restore("store")
    kind.restore("live")
    assert printed("rollout", "promote")["stage"] == "promoted"
    assert printed("rollout", "rollback")["stage"] == "rolled_back"


def test_held_actions_are_completed_once_and_only_if_approved(kind):
    kind.restore("live")
    arguments = {"order_id": "A1", "amount_cents": 1250, "for": "Zoë"}
    with Router() as router:
        actions = router.actions
        assert actions.get("waits") == Action("waits", "issue_refund", arguments, "awaiting")
        for id in ("waits", "denied"):
            with pytest.raises(InputError, match="cannot go ahead"):
                actions.complete(id)
        actions.approve("waits")
        for id in ("waits", "approved"):
            assert actions.complete(id).arguments == arguments
        assert [actions.complete(id) for id in ("waits", "approved", "completed")] == [None] * 3


def test_queued_samples_are_replayed(kind, proxy):
    kind.restore("live")
    proxy.models["new"] = kind.model(wrong_on=31)
    [drained] = printed("shadow", "--once")["migrations"]
    assert (drained["replayed"], drained["disagreements"], drained["unusable"]) == (3, 1, 0)
    assert printed("rollout", "status")["queued"] == 0
    assert len(listed()) == 1


def test_a_release_starts_a_canary_in_which_the_candidate_answers(kind, release):
    with Router(release=release) as router:
        assert kind.ask(router, 40).model == "old"
    assert printed("rollout", "canary", "100%", "--release", release)["stage"] == "canary"
    with Router(release=release) as router:
        answer = kind.ask(router, 40)
    assert (answer.side, answer.model) == ("candidate", "new")
    assert kind.is_right(answer, 40)


def test_a_release_joins_the_canary_that_was_running(kind, release):
    kind.restore("live")
    with Router(release=release) as router:
        assert kind.ask(router, kind.in_canary[0]).side == "candidate"


def test_a_release_that_was_edited_is_still_refused(release):
    release.write_bytes(release.read_bytes().replace(b'"complaint": 5', b'"complaint": 6'))
    with pytest.raises(InputError, match="changed after it passed"):
        Router(release=release)
