"""Runs on a real cluster that loses nodes."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from testkit.project import case, right
from testkit.ray_cluster import eventually, ray_nodes
from testkit.server import Say
from tests.cluster.helpers import Gauge, joinable

pytestmark = pytest.mark.cluster

CASES, CONCURRENCY, PRICE = 200, 6, 0.001


def killing_midway(project, nodes, victim, survivors):
    """From the 100th request on, no reply is sent until the node and its worker are dead."""
    death = []

    def kill():
        nodes.order(f"kill {victim}")
        assert eventually(lambda: len(nodes.workers()) == survivors, 120)

    class Model(Gauge):
        async def wait(self):
            if len(project.server.asked) >= 100 and not death:
                death.append(asyncio.ensure_future(asyncio.to_thread(kill)))
            await (asyncio.shield(death[0]) if death else asyncio.sleep(0))
            await super().wait()

    for name in ("old", "new"):
        project.server.models[name] = Model(0.1, lambda asked: Say(right(asked), usage=(1000, 0)))
    project.cases = [case(number) for number in range(CASES)]
    project.migration.update(concurrency=CONCURRENCY, repeats=1, timeout=300)


def stored(project):
    with closing(sqlite3.connect(project.root / ".noworse/store.sqlite")) as db:
        return db.execute("SELECT count(*) FROM trials").fetchone()[0]


def test_with_a_node_killed_each_job_is_stored_and_counted_once(project, monkeypatch):
    with ray_nodes(3) as nodes:
        killing_midway(project, joinable(nodes, monkeypatch), victim=2, survivors=2)
        ran = project.migrate("--exhaustive", "--ray", nodes.address)
    sides, sent = (ran.migration["incumbent"], ran.candidate), len(project.server.asked)
    assert ran.code == 0
    assert "worker was lost; 2 left" in ran.text
    assert [(side["calls"], side["errors"]) for side in sides] == [(CASES, 0)] * 2
    assert stored(project) == 2 * CASES
    # The calls that died with the node were made again, and both makings are paid for.
    assert 2 * CASES < sent <= 2 * (CASES + CONCURRENCY)
    assert sent <= round(sum(side["spend"] for side in sides) / PRICE) <= 2 * (CASES + CONCURRENCY)
    for model in project.server.models.values():
        assert max(model.crowds) == max(model.crowds[-50:]) == CONCURRENCY


@pytest.mark.parametrize("victim", [0, 1], ids=["the head", "the last worker"])
def test_a_dead_cluster_is_inconclusive_and_finished_calls_are_kept(project, monkeypatch, victim):
    with ray_nodes(1) as nodes:
        killing_midway(project, joinable(nodes, monkeypatch), victim, survivors=0)
        ran = project.migrate("--exhaustive", "--ray", nodes.address)
    assert ran.code == 3
    assert f"Ray cluster at {nodes.address} was lost" in ran.text
    assert (kept := stored(project)) >= 100 - 2 * CONCURRENCY
    project.server.asked.clear()
    assert project.migrate("--exhaustive").code == 0
    assert len(project.server.asked) == 2 * CASES - kept
