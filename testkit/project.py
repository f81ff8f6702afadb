"""A small user's project on disk, and the command line run against it."""

import json
import re
from dataclasses import dataclass

import yaml
from click.testing import CliRunner

from noworse.harness.cli import cli

BAML = """\
class Expense {
  merchant string
  total float
  tax float?
}

client<llm> Old {
  provider openai-generic
  options {
    base_url "URL"
    model "old"
    temperature 0
    max_tokens 200
  }
}

client<llm> New {
  provider openai-generic
  options {
    base_url "URL"
    model "new"
  }
}

function Extract(note: string) -> Expense {
  client Old
  prompt #"
    {{ _.role("system") }}
    Extract the expense.
    {{ ctx.output_format }}
    {{ _.role("user") }}
    {{ note }}
  "#
}
"""


def case(number, **extra):
    note = f"Paid {number}.50 at Shop {number}"
    expect = {"merchant": f"Shop {number}", "total": number + 0.5}
    return {"id": f"c{number}", "input": {"note": note}, "expect": expect, **extra}


def number_in(asked):
    return int(re.search(r"Shop (\d+)", asked.last)[1])


def right(asked):
    number = number_in(asked)
    return json.dumps({"merchant": f"Shop {number}", "total": number + 0.5})


def wrong(asked):
    return json.dumps({"merchant": "Nowhere", "total": number_in(asked) + 0.5})


def wrong_on(condition):
    return lambda asked: wrong(asked) if condition(number_in(asked)) else right(asked)


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def text(self):
        """All output, with wrapped lines joined."""
        return " ".join(f"{self.out} {self.err}".split())

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def migration(self):
        assert self.out, self.err
        return self.json["migrations"][0]

    @property
    def candidate(self):
        return self.migration["candidates"][0]

    def check(self, name):
        return next(each for each in self.candidate["checks"] if each["name"] == name)

    def findings(self, code):
        return [each for each in self.migration["findings"] if each["code"] == code]


def noworse(*arguments):
    result = CliRunner().invoke(cli, [str(each) for each in arguments], catch_exceptions=False)
    return Ran(result.exit_code, result.stdout, result.stderr)


class UserProject:
    """By default: 40 cases, and two models at one price that get them all right.

    Change `spec`, `migration`, `cases` or `baml` at will: `run` writes them first. Once a file
    may be changed by the product, call `write` once and then `noworse` directly.
    """

    def __init__(self, root, server):
        self.root, self.server = root, server
        server.models.update(old=right, new=right)
        self.baml = BAML
        self.cases = [case(number) for number in range(40)]
        self.migration = {
            "function": "Extract",
            "corpus": "corpus/cases.jsonl",
            "candidates": ["New"],
            # Loopback latency on a busy machine is noise, and most tests are not about it.
            "budget": {"accuracy_drop": 0.1, "p95_ratio": 1000},
            "optimize": False,
        }
        self.models = {name: {"price": {"input": 1, "output": 2}} for name in ("old", "new")}
        self.spec = {"models": self.models, "migrations": {"expense": self.migration}}

    def add_model(self, name, reply=right, price=(1, 2), **entry):
        """A model under `models:` that the test's server serves."""
        self.server.models[name] = reply
        rates = {"price": {"input": price[0], "output": price[1]}} if price else {}
        self.models[name] = {"base_url": self.server.url, **rates, **entry}

    def file(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def write(self):
        self.file("baml_src/main.baml", self.baml.replace("URL", self.server.url))
        self.file("corpus/cases.jsonl", "".join(json.dumps(each) + "\n" for each in self.cases))
        return self.file("migrations.yaml", yaml.safe_dump(self.spec, sort_keys=False))

    def run(self, *arguments):
        self.write()
        return noworse(*arguments)

    def migrate(self, *arguments):
        return self.run("migrate", "--json", *arguments)
