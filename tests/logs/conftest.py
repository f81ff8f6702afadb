import json

import pytest

from testkit.project import noworse
from tests.logs.entries import TOOLS


class Importing:
    """A project with no cases yet, and `noworse import` run against it."""

    def __init__(self, project):
        self.project = project
        project.cases = []
        self.path = project.root / "corpus/expense.imported.jsonl"

    def as_chat(self):
        self.project.file("system.md", "You handle refunds.")
        self.project.file("tools.json", json.dumps(TOOLS))
        self.project.add_model("agent", lambda asked: "Done.")
        del self.project.migration["function"]
        self.project.migration |= {
            "chat": {"system": "system.md", "tools": "tools.json"},
            "incumbent": "agent",
            "candidates": ["agent"],
        }
        return self

    def with_function(self, declaration, prompt):
        opening = self.project.baml.partition("function Extract")[0]
        self.project.baml = f'{opening}{declaration} {{\n client Old\n prompt #"\n{prompt}\n"#\n}}'

    def run(self, content, *options, name="log.jsonl"):
        if isinstance(content, list):
            content = "".join(json.dumps(entry) + "\n" for entry in content)
        self.project.file(name, content)
        self.project.write()
        return noworse("import", name, "--into", "expense", *options)

    def report(self, content, *options, **named):
        return self.run(content, "--json", *options, **named).json

    @property
    def cases(self):
        lines = self.path.read_bytes().splitlines() if self.path.exists() else []
        return [json.loads(line) for line in lines]

    @property
    def inputs(self):
        return [case["input"] for case in self.cases]


@pytest.fixture
def importing(project):
    return Importing(project)


@pytest.fixture
def chat(importing):
    return importing.as_chat()
