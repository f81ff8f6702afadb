"""Calls on which the shadow finds a difference are reviewed blind, and the rulings count."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx

from testkit.project import case, noworse, right, wrong, wrong_on
from testkit.rollout import NOWORSE, passed, process, rolled_back, rollout, serving, settled, until
from testkit.server import Call, Say
from tests.review.helpers import press

CALLS = 10


def shadow(app, new, *contents):
    """Ten calls of the app's, replayed with `new` as the candidate."""
    app.server.models["new"] = new
    contents = contents or [f"Paid at Shop {number}" for number in range(100, 100 + CALLS)]
    with serving() as server:
        settled("shadow", "100%")
        url = f"{server.url.removesuffix('/v1')}/apps/expense/v1/chat/completions"
        for content in contents:
            body = {"model": "old", "messages": [{"role": "user", "content": content}]}
            assert httpx.post(url, json=body).is_success
        until(lambda: rollout("status")["queued"] == len(contents))
    ran = subprocess.run([*NOWORSE, "shadow", "--once"], capture_output=True, text=True, check=True)
    assert "review" in ran.stderr


def exported(app):
    assert noworse("review", "--export", "pairs.jsonl").code == 0
    return list(map(json.loads, (app.root / "pairs.jsonl").read_text().splitlines()))


def rule(app, rows, choose):
    labelled = (row | {"acceptable": choose(row)} for row in rows)
    app.file("pairs.jsonl", "".join(json.dumps(row) + "\n" for row in labelled))
    ran = noworse("review", "--import", "pairs.jsonl")
    assert ran.code == 0, ran.text
    return ran.text


def without_nowhere(row):
    return "right" if "Nowhere" in str(row["left"]) else "left"


def test_rulings_against_a_candidate_end_its_canary_and_bar_every_way_to_ship_it(app):
    passed(app)
    release = shutil.copy(rollout("export")["file"], app.root / "kept.json")
    corpus = (app.root / "corpus/cases.jsonl").read_bytes()
    shadow(app, wrong_on(lambda number: number < 104))
    rollout("canary", "10%")
    rows = exported(app)
    assert len(rows) == 4 and "worse on 4" in rule(app, rows, without_nowhere)
    assert "worse on 4" in rolled_back()
    canary = ("rollout", "canary", "10%")
    for command in (canary, (*canary, "--release", release), ("rollout", "export"), ("apply",)):
        ran = noworse(*command)
        assert ran.code == 2 and "worse on 4" in ran.text, ran.text
    assert (app.root / "corpus/cases.jsonl").read_bytes() == corpus
    assert rollout("shadow", "5%")["stage"] == "shadow" and not exported(app)

    app.code("# An edit does not make the rulings go away.\n", "other.py")
    app.server.models["new"] = right
    ran = noworse("migrate")
    assert ran.code == 3 and "worse on 4" in ran.text and "PASS" not in ran.text, ran.text
    assert noworse(*canary).code == 2
    assert "worse on" not in rule(app, rows, lambda _: "both")
    assert noworse("migrate").code == 0 and noworse(*canary).code == 0


def test_a_repair_that_rulings_barred_is_still_the_one_that_is_shadowed(app):
    app.cases = [case(number) for number in range(100, 160)]
    app.migration["optimize"] = {"reflection": "openai/teacher", "attempts": 1}
    app.migration["budget"] |= {"accuracy_drop": 0.3, "cost_ratio": 3}
    app.add_model("teacher", json.dumps({"new_instruction": "Extract the expense. Be exact."}))
    app.server.models["new"] = repaired = lambda a: (right if "exact" in a.text else wrong)(a)
    passed(app)
    shadow(app, wrong)
    rule(app, exported(app), without_nowhere)
    app.server.models["new"] = repaired
    assert noworse("migrate").code != 0
    assert rollout("shadow", "5%")["candidate"] == "openai/new+repair"


def test_a_loss_inside_the_margin_bars_nothing_unless_each_case_makes_many_calls(app):
    shadow(passed(app), wrong_on(lambda number: number == 100))
    rule(app, exported(app), without_nowhere)
    assert noworse("rollout", "canary", "10%").code == 0
    app.code("""
        import json, llm

        def extract(note):
            return [json.loads(llm.ask(note, system=step)) for step in "abc"][0]
    """)
    assert noworse("migrate").code == 0
    assert "worse on 1" in noworse("rollout", "canary", "10%").text


def test_nothing_in_an_export_tells_whose_reply_is_whose(app):
    def new(asked):
        number = int(asked.last[-1])
        replies = [Say("It began", finish="length"), Call("pay", {"b": 1, "a": 2}, "toolu_1")]
        return replies[number] if number < 2 else {"merchant": "Nowhere, says Claude"}

    passed(app)
    shadow(app, new, *(f"ann@corp.example paid at Shop {number}" for number in range(100, 130)))
    rows = exported(app)
    assert {without_nowhere(row) for row in rows if "Nowhere" in str(row)} == {"left", "right"}
    text = (app.root / "pairs.jsonl").read_text()
    assert "No usable answer" in text and r"pay {\"a\": 2, \"b\": 1}" in text
    for told in ("old", "new", "Claude", "toolu", "truncated", "It began", "ann@corp"):
        assert told not in text


def test_a_request_cannot_make_the_page_read_a_file(app):
    secret = app.file("secret.png", b"private")
    parts = [{"type": "text", "text": "Shop 1"}, {"file": str(secret), "media_type": "image/png"}]
    shadow(passed(app), "{}", parts)
    with process([*NOWORSE, "review", "--no-browser"]) as review:
        shown = httpx.get(f"{review.stdout.readline().split()[-1]}items/0").text
    assert "Shop 1" in shown and "cHJpdmF0ZQ" not in shown


def test_the_page_marks_what_differs_and_its_rulings_count(app, browser):
    # Playwright's event loop has this thread.
    with ThreadPoolExecutor() as pool:
        pool.submit(passed, app).result()
    shadow(app, wrong_on(lambda number: number < 103))
    with process([*NOWORSE, "review", "--no-browser"]) as review, browser.new_page() as page:
        page.goto(review.stdout.readline().split()[-1])
        for done in range(3):
            page.get_by_text(f"{done} of 3 reviewed").wait_for()
            assert "Paid at Shop" in page.inner_text("#input")
            assert page.locator(".columns mark").count() == 2
            press(page, "2" if "Nowhere" in page.inner_text("#left") else "1")
        page.get_by_text("All reviewed").wait_for()
    assert "worse on 3" in noworse("rollout", "canary", "10%").text
    assert "--again" in noworse("review").text
