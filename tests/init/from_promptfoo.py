"""A promptfoo configuration, and the migration that is made of it."""

from pathlib import Path

import yaml

from noworse.harness.plan.plans import Selection, make_plans
from noworse.harness.spec.workspace import load_workspace
from testkit.project import noworse


def start(tests, *options, **config):
    config = {
        "prompts": ["Say in {{language}}: {{text}}"],
        "providers": ["openai:gpt-4o", "openai:gpt-4.1-mini"],
        "tests": tests,
    } | config
    Path("promptfooconfig.yaml").write_text(yaml.safe_dump(config))
    return noworse("init", "--from", "promptfooconfig.yaml", *options)


def asking(*checks, text="cat", **more):
    return {"vars": {"language": "German", "text": text}, "assert": list(checks), **more}


def plans():
    workspace = load_workspace()
    return make_plans(workspace, Selection(list(workspace.spec.migrations)))


def trust():
    with Path("migrations.yaml").open("a") as spec:
        spec.write("trust: [promptfoo_checks]\n")


def passes(answer):
    (plan,) = plans()
    result = {"text": answer} if isinstance(answer, str) else answer
    return not plan.scorer.score(plan.cases[0], result, 1)
