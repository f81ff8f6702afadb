"""Many routers and workers on one store, and processes that are killed."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from msgspec import structs

from noworse import InputError, Router
from noworse.harness.rollout.actions import Actions
from noworse.harness.rollout.database import Database
from noworse.harness.rollout.flags import Flags
from noworse.harness.rollout.samples import Sample, SampleQueue
from testkit.kills import kill_writers
from testkit.project import noworse
from testkit.rollout import (
    HELLO,
    MONEY,
    ORDER,
    REFUND,
    passed,
    rolled_back,
    rollout,
    settled,
    until,
)
from testkit.server import Call, error


def rivals(store, work, count=6):
    """What `work` gives on each of several connections that run at once."""

    def one(_):
        with Database(store) as database:
            return work(database)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(one, range(count)))


def test_sigkill_loses_no_flag_change_approval_or_sample_that_was_acknowledged(store):
    acknowledged, lost = kill_writers(store, 4)
    assert (acknowledged >= 36, lost) == (True, 0)


def test_rival_changes_of_a_new_stores_flag_all_count(store):
    def add(database):
        for _ in range(10):
            Flags(database, "m").change(lambda flag: structs.replace(flag, epoch=flag.epoch + 1))

    rivals(store, add)
    with Database(store) as database:
        assert Flags(database, "m").current().epoch == 60


def test_an_action_is_completed_by_exactly_one_of_its_rivals(store):
    names = [f"a{number}" for number in range(20)]
    with Database(store) as database:
        for name in names:
            Actions(database, "m").hold(name, "refund", MONEY)
            Actions(database, "m").approve(name)
    won = rivals(store, lambda db: [name for name in names if Actions(db, "m").complete(name)])
    assert sorted(name for each in won for name in each) == sorted(names)


def test_an_action_goes_ahead_only_as_it_was_approved(store):
    arguments = {"note": "'; DROP TABLE noworse_actions; -- \0 %s {now} ?"}
    with Database(store) as database:
        actions = Actions(database, "m")
        assert actions.hold("a", "refund", arguments) == actions.hold("a", "refund", arguments)
        with pytest.raises(InputError, match="Another action"):
            actions.hold("a", "refund", MONEY)
        actions.approve("a")
        assert actions.deny("a").arguments == arguments
        for step in (actions.complete, actions.approve):
            with pytest.raises(InputError, match="is denied"):
                step("a")


def test_no_two_workers_lease_one_sample(store):
    with Database(store) as database:
        SampleQueue(database, "m").put([(Sample(str(n), 0, "{}"), 0) for n in range(300)], 300)

    def take(database):
        return [
            s.id for batch in iter(lambda: SampleQueue(database, "m").lease(7), []) for s in batch
        ]

    assert sorted(int(id) for each in rivals(store, take) for id in each) == list(range(300))


def test_one_routers_unauthorized_call_stops_the_others(shop, store):
    passed(shop)
    rollout("canary", "100%")
    with Router() as one, Router() as other:
        waiting = one.actions.hold("r-1", "issue_refund", MONEY)
        assert other.chat(HELLO).side == "candidate"
        shop.server.models["new"] = lambda asked: REFUND if "A1041" in asked.text else "Hello."
        one.chat(ORDER)
        until(lambda: other.chat(HELLO).side == "incumbent")
        assert other.actions.get("r-1") == waiting


@pytest.mark.parametrize(
    ("reply", "limit"), [(Call("get_order", "{"), "malformed"), (error(500, "down"), "errors")]
)
def test_a_limit_counts_the_whole_fleets_requests(shop, store, reply, limit):
    passed(shop, triggers={"min_requests": 6}).server.models["new"] = reply
    rollout("canary", "100%")
    with Router() as router:
        for _ in range(3):
            router.chat(HELLO)
    assert rollout("status")["stage"] == "canary"
    with Router() as router:
        for _ in range(3):
            router.chat(HELLO)
        assert f"`{limit}` allows" in rolled_back()


def test_a_canary_that_loses_its_store_stops_and_resumes_with_it(shop, postgres, monkeypatch):
    monkeypatch.setenv("NOWORSE_STORE", postgres.new_database())
    passed(shop)
    rollout("canary", "100%")
    with Router() as router:
        postgres.stop()
        try:
            until(lambda: router.chat(HELLO).side == "incumbent")
            assert noworse("rollout", "status").code == 3
        finally:
            postgres.start()
        until(lambda: router.chat(HELLO).side == "candidate")
    assert rollout("status")["counts"]["incumbent"] >= 1


def test_a_router_follows_a_store_that_was_deleted_and_made_anew(shop):
    passed(shop)
    with Router() as router:
        settled("canary", "100%")
        shutil.rmtree(shop.root / ".noworse", ignore_errors=True)
        rollout("status")
        until(lambda: router.chat(HELLO).side == "incumbent")


def test_a_damaged_store_is_named_and_fails_no_request(shop):
    shop.write()
    shop.file(".noworse/live.sqlite", "This is no database. " * 100)
    with Router() as router:
        assert router.chat(HELLO).side == "incumbent"
    ran = noworse("rollout", "status")
    assert (ran.code, "live.sqlite failed" in ran.text) == (3, True)


def test_a_store_from_a_newer_version_is_refused(shop):
    shop.write()
    rollout("status")
    with closing(sqlite3.connect(".noworse/live.sqlite")) as database, database:
        database.execute("INSERT INTO noworse_format VALUES (99)")
    assert "Upgrade noworse" in noworse("rollout", "status").text


@pytest.mark.parametrize("password", ["hunter2-secret", "hunter2%zz"])
def test_no_error_shows_the_stores_password(shop, password):
    shop.write()
    url = f"postgresql://me:{password}@/db?host={shop.root}"
    ran = noworse("rollout", "status", "--store", url)
    assert (ran.code, "hunter2" in ran.text) == (3, False)
