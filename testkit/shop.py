"""The refund example as a project whose models are scripted."""

import json
import shutil
from pathlib import Path

import yaml

from testkit.project import UserProject
from testkit.refund_agent import careful

EXAMPLE = Path(__file__).parents[1] / "examples" / "refund"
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
