"""The real `baml-cli test`, against a loopback model that answers with its prompt."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from noworse.baml.project import GENERATED_TESTS, Project
from noworse.core.cases import SharedRules
from noworse.testgen.blocks.write import Suite, generated_tests
from testkit.server import ModelServer

CLIENT = """
client<llm> Echo {
  provider openai-generic
  options {
    base_url "%s"
    model "echo"
    default_role "user"
  }
}
"""


class Lab:
    def __init__(self, root, server):
        self.folder = root / "baml_src"
        self.folder.mkdir()
        self.server = server
        server.models["echo"] = lambda asked: asked.last

    @property
    def received(self):
        return [asked.body for asked in self.server.asked]

    def project(self, source):
        client = CLIENT % self.server.url
        (self.folder / "main.baml").write_text(client + source)
        return Project.load(self.folder)

    def write(self, project, cases, shared_rules=None):
        suite = Suite("t", project.function("F").signature, cases, shared_rules or SharedRules())
        blocks = generated_tests([suite], self.folder)
        (self.folder / GENERATED_TESTS).write_bytes(blocks.text.encode())
        return blocks

    def run(self):
        """Whether each test passed, by case id."""
        self.server.asked.clear()
        junit = self.folder.parent / "junit.xml"
        junit.unlink(missing_ok=True)
        command = [Path(sys.executable).with_name("baml-cli"), "test", "--junit", "--junit-path"]
        env = {"BAML_LOG": "off", "DO_NOT_TRACK": "1"}
        done = subprocess.run([*command, junit], cwd=junit.parent, env=env, capture_output=True)
        assert junit.exists(), done.stdout.decode() + done.stderr.decode()
        # BAML copies a failed test's text into the report, with characters that XML forbids.
        text = "".join(c for c in junit.read_text() if c.isprintable())
        tests = ElementTree.fromstring(text).iter("testcase")
        return {test.get("name").rpartition("t_")[2]: len(test) == 0 for test in tests}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with ModelServer() as server:
        yield Lab(tmp_path_factory.mktemp("lab"), server)
