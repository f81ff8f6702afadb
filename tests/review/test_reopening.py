"""An earlier choice can be changed, wherever its case came from."""

import asyncio
import signal
import subprocess
import sys

from noworse.core.errors import Where
from noworse.harness.plan.plans import Selection, make_plans
from noworse.harness.review.harvest import harvest_cases
from noworse.harness.runner.runner import Runner
from noworse.harness.spec.workspace import load_workspace
from noworse.testgen.corpus.read import make_case
from testkit.project import wrong, wrong_on
from tests.review.helpers import Visitor, harvest, reviewing, saved, unlabelled


def test_again_opens_the_page_when_all_has_been_judged(logs, server):
    server.models["new"] = wrong_on(lambda number: number == 3)
    harvest(logs)
    with reviewing() as visitor:
        visitor.reject_all_with("Shop 3")
    main = "from noworse.harness.cli import main; main()"
    command = [sys.executable, "-c", main, "review", "--again"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            Visitor(process.stdout.readline().split()[-1]).reject_all_with("Nowhere")
        finally:
            process.send_signal(signal.SIGINT)
    assert saved(logs)["c3"]["expect"]["merchant"] == "Shop 3"


def test_a_case_from_live_traffic_is_added_once_however_often_it_is_judged(logs, server):
    server.models["new"] = wrong
    [plan] = make_plans(load_workspace(logs.write()), Selection())
    live = make_case(unlabelled(77, imported=True), plan.task.signature, Where("traffic"))

    async def shadow():
        async with Runner(plan.workspace, plan.spec) as runner:
            await harvest_cases(plan, runner, plan.candidates[0], [live], outside=True)

    asyncio.run(shadow())
    with reviewing() as first, reviewing() as second:
        assert first.choose(0, "neither") is None
        assert "not saved" in second.choose(0, "both")
        second.reject_all_with("Nowhere")
    [added] = saved(logs, "corpus/expense.imported.jsonl").values()
    assert (added["expect"]["merchant"], added.get("assert")) == ("Shop 77", None)
