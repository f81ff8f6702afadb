"""The judge outside the gate."""

import json
import time
from random import Random
from string import ascii_lowercase

from noworse import Router
from testkit.project import noworse
from testkit.prose import INVENTED, RUBRIC, fair_judge, number_in, writer
from testkit.rollout import rollout
from testkit.server import error

RULE = "Promise no refund."


def test_prose_is_repaired_from_the_judges_reasons_and_audited_on_held_out_cases(
    judged, server, monkeypatch
):
    careless, careful = writer("Sorry to hear", lambda n: n % 4), writer("Sorry to learn")
    server.models["new"] = lambda asked: (careful if RULE in asked.text else careless)(asked)
    judged.add_model("author", f"```\nAnswer the customer. {RULE}\n```")
    judged.migration["optimize"] = {"reflection": "author"}
    # Near-duplicates would all land on one side of the split.
    for n, case in enumerate(judged.cases):
        case["input"] = f"{''.join(Random(n).choices(ascii_lowercase, k=30))}: order {n}?"
    repaired = judged.audit()
    assert [each["verdict"] for each in repaired.migration["candidates"]] == [
        "fail",
        "inconclusive",
    ]
    feedback = server.calls("author")[0].text
    assert RUBRIC in feedback
    assert "It invents a refund." in feedback
    shown = {number_in(asked) for asked in server.calls("author")}
    rows = judged.label()
    assert not any(f"order {n}?" in json.dumps(rows) for n in shown)
    # Days later, a new search would write another prompt, which nobody has read.
    server.models["author"] = f"```\nAnswer the customer. Be brief. {RULE}\n```"
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 3 * 24 * 3600)
    ran = judged.migrate()
    assert (ran.code, ran.migration["recommended"]) == (0, "new+repair")
    assert RULE in noworse("apply", "--dry-run").text


def test_without_a_judge_the_optimizer_says_why_it_cannot_repair_prose(prose, server):
    server.models["new"] = writer("Sorry to hear", lambda n: n % 4)
    prose.migration["optimize"] = True
    assert "`judge.model`" in prose.audit().candidate["search"]["summary"]


def test_a_harvest_keeps_what_the_judge_rejects_on_one_side_for_people_to_read(judged, server):
    server.models["new"] = writer("Sorry to hear", lambda n: n < 3)
    found = judged.run("harvest", "--json").json
    assert {(row["id"], row["direction"]) for row in found["disagreements"]} == {
        (f"c{n}", "new_only_fails") for n in range(3)
    }
    assert found["disagreements"][0]["new"]["misses"][0]["actual"] == "It invents a refund."
    assert (found["harvests"][0]["compared"], found["harvests"][0]["free_text"]) == (40, 0)
    assert [INVENTED in json.dumps(row) for row in judged.label()] == [True] * 3
    listed = noworse("harvest", "--list", "--json").json["disagreements"]
    assert [row["review"] for row in listed] == ["old"] * 3
    assert judged.waiting() == []


def test_the_shadow_grades_live_prose_and_keeps_its_samples_while_the_judge_is_down(judged, server):
    server.models["new"] = writer("Sorry to hear", lambda n: n == 103)
    judged.migration["rollout"] = {"shadow": {"rpm": 600_000}}
    judged.write()
    rollout("shadow", "100%")
    with Router() as router:
        for n in range(100, 105):
            router.chat([{"role": "user", "content": f"Where is order {n}?"}])
    server.models["grader"] = error(401, "Bad key")
    assert noworse("shadow", "--once").code == 3
    assert rollout("status")["queued"] == 5
    server.models["grader"] = fair_judge
    drained = noworse("shadow", "--once", "--json").migration
    assert [drained[key] for key in ("replayed", "disagreements", "not_compared")] == [5, 1, 0]
    [row] = judged.waiting()
    assert "order 103" in json.dumps(row["input"])
