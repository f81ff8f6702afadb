"""What the second release wrote for an app must open, and still be of use, in every later one.

The commit that added `app_2/` wrote all that is in it, for the `project/` there. Those files never
change. In the stored run, `new` failed and then passed with a repaired prompt. To stay small,
`store.sql` keeps only the first call on each case.
"""

import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from testkit.apps import looks_up
from testkit.project import noworse
from testkit.report_text import reports
from testkit.rollout import serving
from tests.formats.frozen import HERE, corpus, listed, printed, restore
from tests.review.helpers import reviewing

FOLDER = HERE / "app_2"
SYSTEM = "Extract the expense from the note. Look up its total."
RULE = "Name the merchant as the note does."
TOOLS = [{"type": "function", "function": {"name": "get_total", "parameters": {"type": "object"}}}]


@pytest.fixture(autouse=True)
def _project(open_project, proxy):
    open_project(FOLDER)
    proxy.models = {"old": looks_up, "new": looks_up}


def ask(gateway):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": "At Shop 200"}]
    url = f"{gateway.url.removesuffix('/v1')}/apps/expense/v1/chat/completions"
    body = {"model": "old", "messages": messages, "tools": TOOLS}
    assert httpx.post(url, json=body, trust_env=False, timeout=60).is_success


def test_a_pin_stands_in_for_an_incumbent_that_is_gone(proxy):
    Path("pins").mkdir()
    shutil.copy(FOLDER / "pin.jsonl", "pins/expense.jsonl")
    del proxy.models["old"]
    ran = noworse("migrate", "--json")
    assert ran.findings("pinned")
    assert not proxy.calls("old")
    incumbent = ran.migration["incumbent"]
    assert (incumbent["accuracy"], incumbent["errors"]) == (23 / 24, 0)
    assert (ran.candidate["accuracy"], ran.check("accuracy_drop")["verdict"]) == (1, "pass")


def test_a_stored_repair_is_reported_in_every_format(proxy):
    restore(FOLDER, "store")
    [migration] = printed("report")["migrations"]
    verdicts = {each["name"]: each["verdict"] for each in migration["candidates"]}
    assert verdicts == {"new": "fail", "new+repair": "pass"}
    assert migration["recommended"] == "new+repair"
    texts = reports()
    assert all("new+repair" in text for text in texts.values())
    assert RULE in texts["page"]
    assert not proxy.asked


def test_a_stored_repair_still_unlocks_apply():
    restore(FOLDER, "store")
    [applied] = printed("apply")["applied"]
    assert (applied["candidate"], applied["run"]) == ("new+repair", printed("report")["run"])
    source = Path("app.py").read_text()
    assert RULE in source
    assert '"model": "new"' in source


def test_stored_trials_are_scored_again_and_not_paid_for_again(proxy):
    restore(FOLDER, "store")
    with closing(sqlite3.connect(".noworse/store.sqlite")) as store, store:
        store.execute("UPDATE trials SET at = ?", [time.time()])
    ran = noworse("migrate", "--no-optimize", "--json")
    # Today `new` answers every case, so only its stored trials can fail it.
    assert (ran.code, ran.candidate["accuracy"]) == (1, 0)
    assert not proxy.asked


def test_a_release_starts_a_canary_with_the_repaired_prompt(proxy, tmp_path, monkeypatch):
    (production := tmp_path / "production").mkdir()
    monkeypatch.chdir(production)
    release = shutil.copy(FOLDER / "release.json", production)
    assert printed("rollout", "canary", "100%", "--release", release)["stage"] == "canary"
    with serving("--release", release) as gateway:
        ask(gateway)
    assert [(each.model, RULE in each.text) for each in proxy.asked] == [("new", True)]


def test_a_live_store_gives_its_canary_and_its_samples_are_replayed():
    restore(FOLDER, "store")
    restore(FOLDER, "live")
    status = printed("rollout", "status")
    assert (status["stage"], status["share"], status["queued"]) == ("canary", 0.5, 2)
    assert (status["counts"]["replayed"], status["counts"]["disagreed"]) == (6, 4)
    [drained] = printed("shadow", "--once")["migrations"]
    assert (drained["replayed"], drained["disagreements"], drained["unusable"]) == (2, 0, 0)


def test_rulings_on_the_stored_calls_of_a_shadow_bar_apply():
    restore(FOLDER, "store")
    restore(FOLDER, "shadow")
    assert noworse("apply", "--dry-run").code == 0
    assert noworse("review", "--export", "pairs.jsonl").code == 0
    rows = list(map(json.loads, Path("pairs.jsonl").read_text().splitlines()))
    for row in rows:
        row["acceptable"] = "right" if "Nowhere" in str(row["left"]) else "left"
    Path("pairs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert noworse("review", "--import", "pairs.jsonl").code == 0
    ran = noworse("apply", "--dry-run")
    assert ran.code == 2
    assert "Of 6 calls in the shadow, people ruled `new+repair` worse on 4" in ran.text


def test_a_stored_choice_can_be_changed_and_an_open_disagreement_reviewed(proxy):
    restore(FOLDER, "disagreements")
    shutil.copy(FOLDER / "reviewed_cases.jsonl", "corpus/cases.jsonl")
    assert {row["review"] for row in listed().values()} == {"old", None}
    with reviewing() as page:
        for index in range(2):
            assert page.choose(index, page.side_without(index, '"Shop')) is None
    assert [row["review"] for row in listed().values()] == ["new", "new"]
    assert [case["expect"]["merchant"] for case in corpus().values()] == ["Nowhere", "Nowhere"]
    assert not proxy.asked
