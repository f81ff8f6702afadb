"""`noworse record`, around the vendors' real SDKs."""

import json
import sys
from pathlib import Path

import pytest

from testkit import vendors
from testkit.project import noworse
from testkit.server import error

APP = """
import anthropic, openai
chat = openai.OpenAI(api_key="sk-own-key", max_retries=0)
asked = [{"role": "system", "content": "Be brief."}]
asked += [{"role": "user", "content": "I am jo@acme.com"}]
create = chat.chat.completions.create
stream = create(model="gpt-4o", messages=asked, max_tokens=100000, stream=True)
assert "".join(c.choices[0].delta.content or "" for c in stream if c.choices) == "Hello there"
assert chat.responses.create(model="gpt-4o", instructions="Count.", input=asked[1:]).output_text
claude = anthropic.Anthropic(api_key="sk-own-key")
claude.messages.create(model="claude-sonnet-4-5", max_tokens=9, system="Rhyme.", messages=asked[1:])
try:
    chat.chat.completions.create(model="busy", messages=asked)
except openai.RateLimitError:
    raise SystemExit(7)
"""
GEMINI = """
import json, os, urllib.request
url = os.environ["GOOGLE_GEMINI_BASE_URL"] + "/v1beta/models/gemini-2.5-pro:generateContent?key=own"
body = {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}
urllib.request.urlopen(url, json.dumps(body).encode())
"""


@pytest.fixture(autouse=True)
def _vendors(tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    Path(".env").write_text(vendors.environment(server))
    server.models = dict.fromkeys(("gpt-4o", "claude-sonnet-4-5", "gemini-2.5-pro"), "Hello there")
    server.models["busy"] = error(429, "Slow down")


def record(code, *options):
    return noworse("record", *options, "--", sys.executable, "-c", code)


def test_an_app_runs_as_always_and_its_calls_start_a_project(server):
    ran = record(APP)
    assert (ran.code, "Recorded 3 calls" in ran.err, "1 failed call" in ran.err) == (7, True, True)
    assert server.asked[0].last == "I am jo@acme.com"
    assert "Bearer sk-own-key" in server.asked[0].headers.values()
    log = Path("recorded.jsonl").read_text()
    assert ("acme" in log, "sk-own-key" in log) == (False, False)
    assert json.loads(log.splitlines()[0])["max_tokens"] == 100000
    assert "/recorded.jsonl" in Path(".gitignore").read_text()
    assert noworse("init", "--from", "recorded.jsonl").code == 0
    prompts = {path.read_text() for path in Path("prompts").glob("*.md")}
    assert prompts == {"Be brief.", "Count.", "Rhyme."}
    assert noworse("import", "recorded.jsonl", "--into", "brief", "--json").json["added"] == 2


def test_a_log_is_added_to_and_a_key_in_the_address_stays_out_of_it(server):
    Path("calls.jsonl").write_text('{"cut": ')
    assert record(GEMINI, "--out", "calls.jsonl").code == 0
    cut, line = Path("calls.jsonl").read_text().splitlines()
    assert (cut, json.loads(line)["model"], "own" in line) == ('{"cut": ', "gemini-2.5-pro", False)
    assert "/v1beta/models/gemini-2.5-pro:generateContent" in server.asked[0].path


def test_a_request_without_the_token_is_not_passed_on(server):
    without = 'url = "/".join([*url.split("/")[:3], "guess", *url.split("/")[4:]])\nbody ='
    assert (record(GEMINI.replace("body =", without)).code, server.asked) == (1, [])


def test_a_command_that_calls_no_model_is_told_why():
    assert "OPENAI_BASE_URL" in record("pass").err


def test_a_command_that_does_not_exist_is_bad_input():
    assert noworse("record", "--", "./no-such-program").code == 2
