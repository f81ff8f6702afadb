import json
import sqlite3
import threading
from contextlib import closing

import pytest

from noworse import Router
from testkit.project import noworse, number_in, right, wrong_on
from testkit.rollout import HELLO, NOWORSE, passed, process, rollout, until
from testkit.server import Call, Say, error

FAST = {"rpm": 600_000}


def sampled(project, numbers, share="100%", extra="", **shadow):
    """Send a request for each number through a router that shadows."""
    project.migration["rollout"] = {"shadow": FAST | shadow}
    project.write()
    rollout("shadow", share)
    with Router() as router:
        for number in numbers:
            answer = router.call({"note": f"Paid {number}.50 at Shop {number}{extra}"})
            assert (answer.side, answer.value["total"]) == ("incumbent", number + 0.5)
    project.server.asked.clear()
    return rollout("status")


def drain(code=0):
    ran = noworse("shadow", "--once", "--json")
    assert ran.code == code, ran.text
    return ran.migration


def harvested():
    return noworse("harvest", "--list", "--json").json["disagreements"]


def test_samples_are_replayed_and_disagreements_reach_the_harvest(project, store):
    project.server.models["new"] = wrong_on(lambda number: number == 103)
    assert sampled(project, range(100, 120))["queued"] == 20
    drained = drain()
    assert (drained["replayed"], drained["disagreements"]) == (20, 1)
    assert [each["input"] for each in harvested()] == [{"note": "Paid 103.50 at Shop 103"}]
    assert (rollout("status")["queued"], rollout("status")["counts"]["replayed"]) == (0, 20)


def test_the_router_samples_its_share_and_never_calls_the_candidate(project):
    project.server.models["new"] = lambda asked: pytest.fail("the candidate was called")
    status = sampled(project, range(200), "25%")
    assert 30 <= status["queued"] <= 70
    assert status["counts"] == {"incumbent": 200, "sampled": status["queued"]}


def test_personal_data_reaches_neither_the_disk_nor_the_candidate(project):
    sampled(project, [7], extra=", by jane.roe@corp-mail.com with 4532 0151 1283 0366")
    assert drain()["replayed"] == 1
    files = [path for path in (project.root / ".noworse").rglob("*") if path.is_file()]
    seen = b"".join(path.read_bytes() for path in files) + str(project.server.asked).encode()
    assert b"at Shop 7" in seen
    assert b"jane.roe" not in seen
    assert b"0151" not in seen


def test_a_redaction_that_fails_stores_nothing(project):
    project.file("broken_scrub.py", "def scrub(text): raise RuntimeError(text)")
    project.migration["redact"] = {"function": "broken_scrub:scrub"}
    status = sampled(project, range(3))
    assert (status["queued"], status["counts"]["dropped:redaction"]) == (0, 3)


def test_a_full_queue_drops_and_counts(project, store):
    status = sampled(project, range(12), queue=5)
    assert (status["queued"], status["dropped"], status["counts"]["dropped:queue_full"]) == (
        5,
        7,
        7,
    )


def test_a_huge_request_is_answered_and_not_sampled(project):
    assert sampled(project, [1], extra=" x" * 200_000)["counts"]["dropped:too_large"] == 1


def test_requests_are_answered_while_the_store_is_locked(project):
    sampled(project, [])
    with Router() as router, closing(sqlite3.connect(".noworse/live.sqlite", timeout=60)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert [router.call({"note": f"Shop {n}"}).side for n in range(5)] == ["incumbent"] * 5
        other.rollback()
    status = rollout("status")
    assert status["queued"] + status["dropped"] == 5


def test_a_dead_candidate_halts_the_worker_and_loses_no_sample(project):
    sampled(project, range(5))
    project.server.models["new"] = error(401, "Bad key")
    assert "Bad key" in drain(code=3)["halted"]
    assert rollout("status")["queued"] == 5
    project.server.models["new"] = right
    assert drain()["replayed"] == 5


def test_the_spend_cap_holds_across_restarts(project):
    project.server.models.update(
        dict.fromkeys(("old", "new"), lambda asked: Say(right(asked), usage=(1_000_000, 0)))
    )
    sampled(project, range(30), max_spend=9)
    first, second = drain(code=3), drain(code=3)
    assert "$9 for today" in first["halted"]
    assert (len(project.server.asked), second["spend"]) == (9, 0)
    assert rollout("status")["queued"] == 30 - first["replayed"] - second["replayed"]


def test_the_worker_keeps_to_its_own_rate(project):
    sampled(project, range(5), rpm=0.01)
    with process([*NOWORSE, "shadow", "--json"]) as worker:
        until(lambda: len(project.server.asked) == 2)
        with pytest.raises(AssertionError):
            until(lambda: len(project.server.asked) > 2, seconds=0.5)
        worker.terminate()
        assert json.loads(worker.communicate()[0])["migrations"][0]["replayed"] == 0
    assert rollout("status")["queued"] == 5


def test_the_requests_of_one_turn_are_one_sample_and_no_tool_is_executed(shop):
    case = shop.cases[0]
    passed(shop, shadow=FAST)
    shop.server.models["new"] = lambda asked: (
        "Done."
        if asked.exchanges
        else Call("escalate", {"order_id": "A1041", "reason": "over_limit"})
    )
    rollout("shadow", "100%")
    talk = [{"role": "user", "content": "Refund A1041, which came in pieces."}]
    with Router() as router:
        while (answer := router.chat(talk)).calls:
            [call] = answer.calls
            result = case["tool_results"].get(call.name, [{"result": "queued"}])[0]["result"]
            reply = {"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)}
            talk += [answer.message, reply]
    assert rollout("status")["queued"] == 1
    shop.server.asked.clear()
    assert drain()["disagreements"] == 1
    replay = max(shop.server.calls("old"), key=lambda asked: len(asked.exchanges))
    assert [each.name for each in replay.exchanges][-2:] == ["request_approval", "issue_refund"]


def test_replies_in_prose_alone_are_not_passed_off_as_agreement(shop):
    shop.migration["rollout"] = {"shadow": FAST}
    shop.server.models["new"] = "Something else entirely."
    shop.write()
    rollout("shadow", "100%")
    with Router() as router:
        router.chat(HELLO)
    assert "0 disagreements, 1 not compared" in noworse("shadow", "--once").text


def test_a_killed_worker_loses_no_sample(project, store):
    sampled(project, range(100, 110))
    reached = threading.Event()
    project.server.models["new"] = lambda asked: reached.set() or Say(right(asked), delay=3600)
    with process([*NOWORSE, "shadow"]):
        assert reached.wait(120)
    assert rollout("status")["queued"] == 10
    project.server.models["new"] = wrong_on(lambda number: True)
    assert drain()["replayed"] == 10
    assert len(harvested()) == 10


@pytest.mark.parametrize(("match", "disagreements"), [({}, 5), ({"total": 0.1}, 0)])
def test_a_tolerance_holds_in_the_shadow(project, match, disagreements):
    def near(asked):
        return json.loads(right(asked)) | {"total": number_in(asked) + 0.51}

    project.server.models["new"], project.migration["match"] = near, match
    sampled(project, range(100, 105))
    assert drain()["disagreements"] == disagreements
