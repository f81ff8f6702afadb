"""Our search against stock GEPA on real local models.

python -m benchmarks.optimizer_local BANKING77_TEST.csv --work FOLDER
"""

import asyncio
import csv
import json
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click
import yaml

from benchmarks.optimizer_race import Race, Stock, ours, stock
from noworse.core.bundles import Bundle
from noworse.core.cases import Case
from noworse.core.errors import InputError
from noworse.core.evidence import Observation
from noworse.core.trials import Outcome, Trial
from noworse.core.verdicts import Budget
from noworse.harness.migrate.search_calls import SearchCalls, score_trial
from noworse.harness.plan.plans import Plan, Selection, make_plans
from noworse.harness.runner.runner import Job, Runner
from noworse.harness.spec.workspace import load_workspace
from noworse.optimizer.problem import ScoredTrial

REPOSITORY = Path(__file__).parent.parent
STOCK = Stock(minibatch=8, validation=25, selection="pareto")
"""The best settings in the simulation."""

INTENTS = {
    "card_arrival": "delivery",
    "exchange_rate": "exchange",
    "change_pin": "pin",
    "request_refund": "refund",
}
# Without the examples neither model answers with a category, and there is nothing to migrate.
BANKING = """
function Route(message: string) -> Intent {
  client Smol360M
  prompt #"
    {{ _.role("system") }}
    Name the topic of the bank customer's message.

    {{ ctx.output_format }}
    {{ _.role("user") }}Has the card been posted?{{ _.role("assistant") }}delivery
    {{ _.role("user") }}What do I get for a dollar?{{ _.role("assistant") }}exchange
    {{ _.role("user") }}I want a new secret code.{{ _.role("assistant") }}pin
    {{ _.role("user") }}Give me my money back.{{ _.role("assistant") }}refund
    {{ _.role("user") }}{{ message }}
  "#
}
"""


class Served:
    """A migration's real models, through the product's runner, for a thread that blocks."""

    def __init__(self, plan: Plan, runner: Runner) -> None:
        self._plan, self._runner, self._loop = plan, runner, asyncio.get_running_loop()
        self._calls = SearchCalls(plan, runner, plan.candidates[0])
        self.cases = plan.cases
        self.incumbent, self.candidate = plan.incumbent.bundle, plan.candidates[0].bundle
        self.form = plan.task.prompt_form(self.candidate)
        self.reflect = self._calls.reflect
        # The arms run at different times, so latency would compare the machine's load.
        limits = plan.budget.limits
        self.budget = Budget({key: limits[key] for key in ("accuracy_drop", "cost_ratio")})

    def answer(self, bundle: Bundle, case: Case, repeat: int) -> ScoredTrial:
        try:
            job = Job(self._calls.model(bundle), case, repeat)
        except InputError:
            # Stock GEPA may propose a template that does not compile.
            return ScoredTrial(Trial(Outcome.EMPTY, (), 0), Observation(passed=False, cost=0))
        [trial] = asyncio.run_coroutine_threadsafe(self._runner.run([job]), self._loop).result()
        assert trial, self._runner.halted(job.model)
        return score_trial(self._plan, job.model, case, trial)


def write_project(work: Path, banking77: Path) -> Path:
    """The repository's own example, and beside it intent routing on the same two models."""
    for folder in ("baml_src", "corpus"):
        shutil.copytree(REPOSITORY / folder, work / folder, dirs_exist_ok=True)
    values = "\n".join(f'  {name.capitalize()} @alias("{word}")' for name, word in INTENTS.items())
    (work / "baml_src/banking.baml").write_text(f"enum Intent {{\n{values}\n}}\n{BANKING}")
    with banking77.open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["category"] in INTENTS]
    cases = (
        {"input": {"message": row["text"]}, "expect": row["category"].capitalize()} for row in rows
    )
    (work / "corpus/banking.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    spec = yaml.safe_load((REPOSITORY / "migrations.yaml").read_text())
    banking = {"function": "Route", "corpus": "corpus/banking.jsonl", "match": {}}
    spec["migrations"]["banking"] = spec["migrations"]["expense"] | banking
    (work / "migrations.yaml").write_text(yaml.safe_dump(spec))
    return work / "migrations.yaml"


def report(name: str, world: Served, max_calls: int) -> None:
    race = Race(world, max_calls)
    old, new = race.first.incumbent, race.first.candidate
    print(f"{name}: first gate {old.accuracy:.0%} against {new.accuracy:.0%}", flush=True)
    if not race.failed:
        print("  It did not fail, so there is nothing to repair.")
        return
    for arm, repairer in (("ours", ours), ("stock GEPA", partial(stock, STOCK))):
        print(f"  {arm}: {race.run(repairer)}", flush=True)


async def measure(plan: Plan, max_calls: int) -> None:
    async with Runner(plan.workspace, plan.spec) as runner:
        await asyncio.to_thread(report, plan.name, Served(plan, runner), max_calls)


@click.command(help=__doc__)
@click.argument("banking77", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--work", required=True, type=click.Path(path_type=Path), help="Keeps the calls.")
@click.option("--task", "tasks", multiple=True, default=["expense", "banking"])
@click.option("--max-calls", default=100, show_default=True)
def main(banking77: Path, work: Path, tasks: Sequence[str], max_calls: int) -> None:
    workspace = load_workspace(write_project(work, banking77))
    for plan in make_plans(workspace, Selection(tasks)):
        asyncio.run(measure(plan, max_calls))


if __name__ == "__main__":
    main()
