import json
import shutil
from pathlib import Path

import pytest
import yaml

from noworse.harness.plan.plans import Selection, make_plans
from noworse.harness.runner.runner import Job, Runner
from noworse.harness.spec.workspace import load_workspace
from tests.support.project import UserProject
from tests.tasks.agent import careful

EXAMPLE = Path(__file__).parents[2] / "examples" / "refund"
PRICE = {"price": {"input": 1, "output": 2}}


class Shop(UserProject):
    """The refund example, with `old` and `new` served on loopback. Both start out careful."""

    def __init__(self, root, server):
        super().__init__(root, server)
        shutil.copytree(EXAMPLE, root, dirs_exist_ok=True)
        self.spec = yaml.safe_load((root / "migrations.yaml").read_text())
        self.spec["models"] = self.models
        self.migration = self.spec["migrations"]["refund"]
        self.migration.update(corpus="corpus/cases.jsonl", incumbent="old", candidates=["new"])
        self.migration.update(optimize=False, repeats=1, max_repeats=1)
        # Loopback latency on a busy machine is noise, and most tests are not about it.
        self.migration["budget"].update(p95_ratio=1000, tags={})
        lines = (root / "corpus" / "refund.jsonl").read_text().splitlines()
        self.cases = [json.loads(line) for line in lines]
        self.add_model("old", careful)
        self.add_model("new", careful)

    def keep(self, tag, count):
        """A few cases, under a budget that so few can meet."""
        self.cases = [case for case in self.cases if tag in case["tags"]][:count]
        self.migration["budget"].update(accuracy_drop=0.9, malformed_rise=0.9, cost_ratio=1000)
        self.migration.update(repeats=3, max_repeats=10)
        return self.cases


def serve_as(project, provider):
    """Make `new` a model of this provider, in the provider's own wire format."""
    root = project.server.root
    keys = {
        "openai": f"OPENAI_API_KEY=sk-secret\nOPENAI_BASE_URL={root}/v1",
        "anthropic": f"ANTHROPIC_API_KEY=sk-secret\nANTHROPIC_BASE_URL={root}",
        "gemini": f"GEMINI_API_KEY=sk-secret\nGEMINI_API_BASE={root}/v1beta",
        "bedrock": "AWS_ACCESS_KEY_ID=id\nAWS_SECRET_ACCESS_KEY=sk-secret\n"
        f"AWS_REGION=us-east-1\nBEDROCK_API_BASE={root}",
    }
    project.file(".env", keys[provider])
    project.models["new"] = dict(PRICE)
    project.migration["candidates"] = [f"{provider}/new"]


async def one_call(spec):
    (plan,) = make_plans(load_workspace(spec), Selection())
    async with Runner(plan.workspace, plan.spec) as runner:
        (trial,) = await runner.run([Job(plan.candidates[0], plan.cases[0])])
        return trial, runner.halted(plan.candidates[0])


def plan_of(project):
    return make_plans(load_workspace(project.write()), Selection())[0]


def missed(ran):
    return {name for name, n in ran.candidate["requirements"].items() if n["met"] < n["applied"]}


@pytest.fixture
def shop(tmp_path, server, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shop(tmp_path, server)
