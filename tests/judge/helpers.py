"""The review page with its waiting pairs, served for a test."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Thread

from noworse.harness.judge.records import JudgeStore
from noworse.harness.plan.plans import upkeep_plans
from noworse.harness.review.blind_review import Review
from noworse.harness.review.disagreements import Disagreements
from noworse.harness.review.pair_queue import PairQueue, ReviewQueue
from noworse.harness.review.review_server import ReviewServer
from noworse.harness.review.waiting_pairs import WaitingPairs
from noworse.harness.spec.workspace import load_workspace


@contextmanager
def serving():
    workspace = load_workspace()
    plans = upkeep_plans(workspace, ())
    with Disagreements(workspace.state) as table, JudgeStore(workspace.state) as store:
        queue = ReviewQueue(Review(plans, table), PairQueue(WaitingPairs(plans, store, table)))
        with ReviewServer(queue) as server:
            Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield server
            finally:
                server.shutdown()


def aside(work):
    """Playwright's event loop has this thread."""
    with ThreadPoolExecutor() as pool:
        return pool.submit(work).result()
