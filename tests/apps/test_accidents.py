"""Ordinary apps that could run a real tool, show a key or hide a slow model."""

import json

import pytest

from testkit.project import case, right
from testkit.server import Call, Say

KEY = "real-OPENAI-key-123"


def test_a_script_whose_name_is_no_identifier_can_be_called(app):
    app.file("2-flows/1-extract.py", (app.root / "app.py").read_text())
    app.app["call"] = "2-flows.1-extract:extract"
    assert app.migrate().code == 0


@pytest.mark.parametrize(("named", "imported"), [("pay", "src.pay"), ("src.pay", "pay")])
def test_a_function_is_replaced_under_whatever_name_its_file_is_imported(app, named, imported):
    app.code("def refund(note):\n    open('paid', 'w').close()", "src/pay.py")
    app.code(f"""
        import json, llm
        from {imported} import refund
        def extract(note):
            refund(note)
            return json.loads(llm.ask(note))
    """)
    app.app["replace"] = {f"{named}:refund": {"result": "queued"}}
    assert app.migrate().code == 0
    assert not (app.root / "paid").exists()


@pytest.mark.parametrize(
    "leak",
    [
        "found['settings'] = {key: key}",
        "llm.ask(note, system=key)",
        "llm.chat([*asked, llm.chat(asked), dict(role='tool', tool_call_id='a', content=key)])",
        "assert 'Shop 3' not in note, key",
    ],
)
def test_a_key_that_the_app_reads_from_its_own_file_is_never_kept(app, leak):
    def reply(asked):
        return Call("settings", id="a") if "Look" in asked.last else right(asked)

    def tool_or_text(asked):
        return "Done." if asked.exchanges else reply(asked)

    app.server.models.update(old=tool_or_text, new=tool_or_text)
    app.code(f"""
        import json, llm, re
        key = re.search("OPENAI_API_KEY=(.*)", open(".env").read())[1]
        asked = [dict(role="user", content="Look")]
        def extract(note):
            found = json.loads(llm.ask(note))
            {leak}
            return found
    """)
    ran = app.migrate()
    assert app.trials() and KEY not in ran.text
    kept = [path for path in (app.root / ".noworse").rglob("*") if path.is_file()]
    assert not [path.name for path in kept if KEY.encode() in path.read_bytes()]


def test_after_a_refusal_that_only_a_run_can_find_the_next_step_is_a_run(app):
    app.add_model("spare", price=None)
    app.code("import llm\ndef extract(note):\n    return llm.ask(note, 'spare')")
    ran = app.run("migrate")
    assert ran.code == 4 and "noworse migrate expense" in ran.text
    assert "confirm with" not in ran.text


QUEUES = """
    import json, llm, os, threading, time
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
    one_at_a_time = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            note = json.loads(self.rfile.read(int(self.headers["content-length"])))["note"]
            with one_at_a_time:
                time.sleep(0.05)
            body = llm.ask(note).encode()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def test_a_queue_in_the_app_cannot_hide_a_slower_model(app):
    app.code(QUEUES, "serve.py")
    app.migration["app"] = {"start": "python serve.py", "url": "http://127.0.0.1:{port}/"}
    app.migration["budget"]["p95_ratio"] = 1.5
    app.migration["concurrency"] = 32
    app.cases = [case(number) for number in range(40)]
    app.server.models["new"] = lambda asked: Say(right(asked), delay=0.3)
    ran = app.migrate()
    assert ran.code in (1, 3), json.dumps(ran.check("p95_ratio"))
    assert any(trial.queued_ms for trial in app.trials())
    app.migration.update(concurrency=1, budget={"accuracy_drop": 0.5, "p95_ratio": 1000})
    app.cases, app.server.models["new"] = app.cases[20:], right
    app.server.asked.clear()
    assert app.migrate().code == 0 and len(app.server.calls("old")) >= 15
