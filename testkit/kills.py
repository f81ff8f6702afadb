"""Processes that write to a store without pause, and are killed in the middle of it."""

import random
import sys
import time

from noworse.harness.rollout.actions import Actions
from noworse.harness.rollout.database import Database
from noworse.harness.rollout.flags import Flags
from noworse.harness.rollout.samples import SampleQueue
from testkit.rollout import process

WRITER = """
import itertools, sys
from msgspec import structs
from noworse.harness.rollout.actions import Actions
from noworse.harness.rollout.database import Database
from noworse.harness.rollout.flags import Flags
from noworse.harness.rollout.samples import Sample, SampleQueue

database = Database(sys.argv[1])
flags, actions, queue = (part(database, "m") for part in (Flags, Actions, SampleQueue))
for number in itertools.count():
    name = f"{sys.argv[2]}-{number}"
    flags.change(lambda flag: structs.replace(flag, reason=name))
    actions.hold(name, "refund", {})
    actions.approve(name)
    queue.put([(Sample(name, 0, "{}"), 0)], 10**6)
    print(name, flush=True)
"""


def kill_writers(store, kills):
    """How many flag changes, approvals and samples were acknowledged, and how many are lost."""
    chance, done = random.Random(0), set()
    for life in range(kills):
        with process([sys.executable, "-c", WRITER, store, str(life)]) as writer:
            done |= {writer.stdout.readline().strip() for _ in range(3)}
            time.sleep(chance.random() / 50)
            writer.kill()
            done |= set(writer.stdout.read().split())
    with Database(store) as database:
        kept = (
            {flag.reason for flag in Flags(database, "m").history(10**6)},
            {name for name in done if Actions(database, "m").get(name).state == "approved"},
            {sample.id for sample in SampleQueue(database, "m").lease(10**6)},
        )
    return len(done) * len(kept), sum(len(done - each) for each in kept)
