"""The manual's commands, run in order on this repository's project, with scripted models."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
import yaml

from noworse.harness.cli import cli
from testkit.project import noworse

CHECKOUT = Path(__file__).parent.parent
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]

# These serve until they are stopped, or need a cluster or a vendor's key. Their own tests run them.
ONLY_PARSED = re.compile(r"noworse (host|record|review|serve|shadow)\b|--ray|CandSonnet5")
STARTS_FROM = {
    "recorded.jsonl": json.dumps({"model": "gpt-4o", "input": "Spar, $4"}),
    "promptfooconfig.yaml": "providers: openai:gpt-4o\ntests: [vars: {prompt: Hi}]",
}
AFTER_A_RUN = ("baml.md", "ci.md", "live.md", "reports.md")


def commands(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    lines = [line for block in blocks for line in block.splitlines()]
    return [line for line in lines if line.startswith(("noworse ", "pytest "))]


@pytest.fixture
def example(project):
    for name in ("baml_src", "corpus"):
        shutil.copytree(CHECKOUT / name, project.root / name)
    source = project.root / "baml_src/expense.baml"
    source.write_text(re.sub(r"http://127.0.0.1:\d+/v1", project.server.url, source.read_text()))
    corpus = project.root / "corpus/expense.jsonl"
    lines = corpus.read_text().splitlines()[:60]
    corpus.write_text("\n".join(lines))
    labels = {case["input"]["note"]: case["expect"] for case in map(json.loads, lines)}

    spec = yaml.safe_load((CHECKOUT / "migrations.yaml").read_text())
    for name in ("smol-360m", "smol-135m"):
        spec["models"][name] |= {"local": None, "base_url": project.server.url}
        project.server.models[name] = lambda a: labels.get(a.last, {"vendor": "Spar", "price": 4})
    expense = spec["migrations"]["expense"]
    expense["budget"]["p95_ratio"] = 1000
    expense["cost_down"] = {"p95_ratio": 1000}
    project.file("migrations.yaml", yaml.safe_dump(spec))
    project.file("logs.jsonl", json.dumps({"messages": [{"role": "user", "content": "Spar, $4"}]}))
    return project


def parse(arguments):
    command, context = cli, click.Context(cli)
    while isinstance(command, click.Group):
        command, arguments = command.get_command(context, arguments[0]), arguments[1:]
    return command.make_context("noworse", arguments, context)


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda p: p.name)
def test_the_commands_of_a_page_run(example, page, monkeypatch):
    if page.name in AFTER_A_RUN:
        assert noworse("migrate").code == 0
    for line in commands(page):
        program, *arguments = shlex.split(line, comments=True)
        if program == "pytest":
            done = subprocess.run([sys.executable, "-m", "pytest", *arguments], capture_output=True)
            assert done.returncode == 0, done.stdout
        elif ONLY_PARSED.search(line):
            assert parse(arguments).command.name == arguments[0]
        elif arguments[0] == "init":
            with monkeypatch.context() as elsewhere:
                elsewhere.chdir(example.file(f"{line}/notes.txt", "").parent)
                for name in STARTS_FROM.keys() & arguments:
                    Path(name).write_text(STARTS_FROM[name])
                assert noworse(*arguments).code == 0
        else:
            ran = noworse(*arguments)
            # `report --budget` gives a verdict on evidence that was gathered for another budget.
            assert ran.code in ((0, 3) if "--budget" in line else (0,)), (line, ran.text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
        assert not anchor or anchor in slugs


def test_every_command_is_in_the_manual_and_has_help():
    manual = "".join(page.read_text() for page in PAGES)
    for name in cli.list_commands(click.Context(cli)):
        assert f"noworse {name}" in manual
        assert noworse(name, "--help").code == 0


def test_the_shell_completes_commands_and_options(monkeypatch):
    monkeypatch.setenv("_NOWORSE_COMPLETE", "bash_complete")
    for words, completion in (("mig", "migrate"), ("migrate --cost", "--cost-down")):
        monkeypatch.setenv("COMP_WORDS", f"noworse {words}")
        monkeypatch.setenv("COMP_CWORD", str(len(words.split())))
        program = Path(sys.executable).with_name("noworse")
        assert subprocess.check_output([program], text=True) == f"plain,{completion}\n"
