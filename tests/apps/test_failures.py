"""An app that goes wrong gets a clear message with its own error, and leaves no process."""

import os
import signal
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest

from testkit.project import wrong_on

URL = "http://127.0.0.1:{port}/"
LINES = """
    import json, sys, llm
    for line in sys.stdin:
        answer = llm.ask(json.loads(line)["note"])
"""


@pytest.mark.parametrize(
    ("source", "told"),
    [
        ("import no_such_sdk", "No module named 'no_such_sdk' (app.py:1)"),
        ("def extract(note:\n", "SyntaxError"),
        ("def other(): pass", "has no attribute 'extract'"),
        ("import sys\nsys.exit('Set DATABASE first')", "Set DATABASE first"),
        ("import os\nprint('Last words')\nos._exit(7)", "exit code 7. It last printed: Last words"),
        ("print('Loading')\nwhile True: __import__('time').sleep(1)", "not ready after 3 s"),
        ("import functools\n@functools.cache\ndef extract(text): pass", "does not take the input"),
        ("def extract(text): pass", "`input.note` is not in"),
        ("raise ValueError(open('.env').read())", "OPENAI_API_KEY=[key]"),
    ],
)
def test_an_app_that_will_not_start_is_an_error_and_no_verdict(app, source, told):
    app.code(f"{source}\n__all__ = ['extract']")
    app.app["start_timeout"] = 3 if "ready" in told else 60
    ran = app.run("migrate")
    assert ran.code == 2 and told in ran.text
    assert "Traceback" not in ran.text and "real-" not in ran.text and not app.server.asked


@pytest.mark.parametrize(
    ("section", "told"),
    [
        ({"call": "app.extract"}, "module:function"),
        ({"call": "app:extract", "command": "x"}, "one of `call`, `command` and `start`"),
        ({"start": "python app.py"}, "both `start` and `url`"),
        ({"start": "python app.py", "url": "http://127.0.0.1:8000/"}, "{port}"),
        ({"command": "no-such-program run"}, "no program `no-such-program`"),
        ({"command": "cd app && node run.mjs"}, "no shell"),
        ({"command": "node 'run"}, "closing quotation"),
        ({"call": "app:extract", "python": "venv/bin/python"}, "which is no program"),
        ({"call": "app:extract", "sources": "nothing/*"}, "matches no file"),
        ({"command": "python app.py", "replace": {"app:extract": {}}}, "the script that is run"),
        ({"command": "python app.py", "replace": {"pya:refund": {}}}, "no such module"),
    ],
)
def test_check_says_what_is_wrong_with_the_section(app, section, told):
    app.migration["app"] = section
    ran = app.run("check")
    assert ran.code == 2 and told in ran.text and "migrations.yaml:" in ran.text


def test_check_runs_none_of_the_app(app):
    app.code("open('ran', 'w')\ndef extract(note): pass")
    assert app.run("check").code == 0
    assert not (app.root / "ran").exists()


@pytest.mark.parametrize(
    ("way", "source", "told"),
    [
        ("call", "def extract(note): raise OSError('No database')", "OSError: No database"),
        ("call", "def extract(note): return object()", "returned no JSON: a `object`"),
        ("call", "import time\ndef extract(note): time.sleep(999)", "no answer in 0.5 s"),
        ("command", "raise SystemExit('Bad usage')", "exit code 1. It last printed: Bad usage"),
        ("command", LINES + "        print('The total is 3')", "The total is 3"),
        ("command", LINES + "        print(1); print(answer)", "more than one JSON line"),
    ],
)
def test_an_app_that_fails_whatever_the_model_gets_no_verdict(app, way, source, told):
    app.code(source)
    app.migration["app"] = {way: "app:extract" if way == "call" else "python app.py"}
    app.migration["timeout"] = 0.5 if "sleep" in source else 2 if "total" in source else 60
    ran = app.run("migrate")
    assert ran.code == 3 and told in ran.text


def test_a_server_that_ends_or_answers_with_no_json_is_told_so(app):
    app.migration["app"] = {"start": "python app.py", "url": URL}
    app.code("raise SystemExit('No such table')")
    ran = app.run("migrate")
    assert ran.code == 2 and "No such table" in ran.text
    app.migration["app"]["start"] = "python -m http.server {port} --bind 127.0.0.1"
    ran = app.run("migrate")
    assert ran.code == 3 and "HTTP 501" in ran.text


@pytest.mark.parametrize("fault", ["os._exit(9)", "time.sleep(999)"])
def test_a_crash_or_a_hang_fails_its_own_case_and_no_other(app, fault):
    app.code(f"""
        import json, os, time, llm
        async def extract(note):
            found = json.loads(await __import__("asyncio").to_thread(llm.ask, note))
            if found["merchant"] == "Nowhere":
                {fault}
            return found
    """)
    app.server.models["new"] = wrong_on(lambda number: number == 9)
    app.migration.update(repeats=1, timeout=3, concurrency=4)
    assert app.migrate("--exhaustive").candidate["broke"] == ["c9"]


def test_a_command_may_end_after_each_answer(app):
    app.code(LINES + "        print(answer); break")
    app.migration.update(app={"command": "python app.py"}, repeats=1)
    app.cases = app.cases[:5]
    assert app.migrate("--exhaustive").candidate["accuracy"] == 1


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_an_app_that_is_tied_to_its_thread_is_run_there(app, kind):
    app.code(f"""
        import json, sqlite3, llm
        notes = sqlite3.connect(":memory:")
        {kind} extract(note):
            return json.loads(llm.ask(notes.execute("SELECT ?", [note]).fetchone()[0]))
    """)
    app.migration["concurrency"] = 2
    assert app.migrate().candidate["accuracy"] == 1


def test_with_isolate_cases_share_no_global_state(app):
    app.code("""
        import json, llm
        state = {}
        def extract(note):
            state["note"] = note
            llm.ask(note)
            return json.loads(llm.ask(state["note"]))
    """)
    app.app["isolate"], app.migration["concurrency"] = True, 4
    assert app.migrate().candidate["accuracy"] == 1


def test_a_virtual_environment_beside_the_spec_needs_no_noworse(app):
    venv.create(app.root / ".venv", symlinks=True)
    app.code("""
        import importlib.util, json, sys, llm
        assert sys.prefix.endswith(".venv") and not importlib.util.find_spec("msgspec")
        def extract(note):
            return json.loads(llm.ask(note))
    """)
    assert app.migrate().code == 0


def eventually(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("end", [None, signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_noworse(app, end):
    app.code(f"""
        import json, os, signal, subprocess, time, llm
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        child = subprocess.Popen(["sleep", "999"])
        def extract(note):
            answer = llm.ask(note)
            time.sleep({999 if end else 0})
            return json.loads(answer)
    """)
    app.write()
    main = "from noworse.harness.cli import main; main()"
    with subprocess.Popen([sys.executable, "-c", main, "migrate"], stderr=subprocess.PIPE) as run:
        if end:
            eventually(lambda: len(app.server.asked) == 2)
            assert len(started_in(app.root)) >= 5
            os.kill(run.pid, end)
        assert b"Traceback" not in run.communicate()[1]
    eventually(lambda: not started_in(app.root))


def started_in(folder):
    """The processes whose working directory it is, but for this one."""
    if not Path("/proc/self").exists():
        pytest.skip("There is no /proc.")
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        try:
            found += [int(path.name)] * ((path / "cwd").readlink() == folder)
        except OSError:
            continue
    return [pid for pid in found if pid != os.getpid()]


def test_check_finds_a_misspelt_entry_point_without_running_the_app(app):
    app.code("open('ran', 'w')\ndef extracts(note): pass")
    ran = app.run("check")
    assert ran.code == 2 and "Did you mean `extracts`?" in ran.text, ran.text
    assert not (app.root / "ran").exists()
