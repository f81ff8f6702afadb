"""The real `baml-cli test`, against a loopback model that answers with its prompt."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from xml.etree import ElementTree

import pytest

from noworse.baml.project import GENERATED_TESTS, Project
from noworse.core.cases import Case, Rubric
from noworse.core.errors import Where
from noworse.testgen.blocks.write import Suite, generated_tests

CLIENT = """
client<llm> Echo {
  provider openai-generic
  options {
    base_url "%s"
    model "echo"
    default_role "user"
    supports_streaming false
  }
}
"""


def case(id, input, **fields):
    return Case(id=str(id), input=input, digest=str(id), where=Where("cases.jsonl", 1), **fields)


class Echo(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.received.append(body)
        message = {"role": "assistant", "content": str(body["messages"][-1]["content"])}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        reply = json.dumps({"model": "echo", "choices": [choice]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *args):
        pass


class Lab(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), Echo)
        self.folder = root / "baml_src"
        self.folder.mkdir()
        self.received = []

    def project(self, source):
        client = CLIENT % f"http://127.0.0.1:{self.server_port}/v1"
        (self.folder / "main.baml").write_text(client + source)
        return Project.load(self.folder)

    def write(self, project, cases, rubric=Rubric()):  # noqa: B008
        suite = Suite("t", project.function("F").signature, cases, rubric)
        blocks = generated_tests([suite], self.folder)
        (self.folder / GENERATED_TESTS).write_bytes(blocks.text.encode())
        return blocks

    def run(self):
        """Whether each test passed, by case id."""
        self.received.clear()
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
    with Lab(tmp_path_factory.mktemp("lab")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
