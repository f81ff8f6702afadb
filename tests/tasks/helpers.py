"""Shortcuts to a plan, to one call, and to what a run missed."""

from noworse.harness.plan.plans import Selection, make_plans
from noworse.harness.runner.runner import Job, Runner
from noworse.harness.spec.workspace import load_workspace


async def one_call(spec):
    (plan,) = make_plans(load_workspace(spec), Selection())
    async with Runner(plan.workspace, plan.spec) as runner:
        (trial,) = await runner.run([Job(plan.candidates[0], plan.cases[0])])
        return trial, runner.halted(plan.candidates[0])


def plan_of(project):
    return make_plans(load_workspace(project.write()), Selection())[0]


def missed(ran):
    return {name for name, n in ran.candidate["requirements"].items() if n["met"] < n["applied"]}
