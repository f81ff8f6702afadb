"""Each call belongs to its case, however the app makes it, or else nothing passes."""

import asyncio
import shutil

import pytest

from testkit.apps import shop_in
from testkit.project import case, right, wrong
from testkit.server import Say

WAYS = {
    "thread": """
        def extract(note):
            found = []
            work = lambda: found.append(llm.ask(note))
            threads = [threading.Thread(target=work) for _ in "ab"]
            [each.start() for each in threads], [each.join() for each in threads]
            return json.loads(found[0])
    """,
    "pool": """
        pool = concurrent.futures.ThreadPoolExecutor(200)
        def extract(note):
            return json.loads(list(pool.map(llm.ask, [note, note]))[0])
    """,
    "tasks": """
        import aiohttp, httpx
        async def extract(note):
            url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
            body = {"model": "old", "messages": [{"role": "user", "content": note}]}
            async def by_aiohttp():
                async with aiohttp.request("POST", url, json=body) as reply:
                    return await reply.json()
            reply, _ = await asyncio.gather(by_aiohttp(), client.post(url, json=body))
            return json.loads(reply["choices"][0]["message"]["content"])
        client = httpx.AsyncClient(timeout=None, limits=httpx.Limits(max_connections=None))
    """,
}
WORKER = """
        jobs, started = queue.Queue(), []
        def work():
            while True:
                note, answer = jobs.get()
                try:
                    answer.set_result([llm.ask(note), llm.ask(note)][0])
                except OSError as error:
                    answer.set_exception(error)
        def start():
            if not started:
                started.append(threading.Thread(target=work, daemon=True).start())
        def extract(note):
            start()
            jobs.put((note, answer := concurrent.futures.Future()))
            return json.loads(answer.result())
"""
IMPORTS = "\n        import asyncio, concurrent.futures, json, os, queue, threading, time, llm"

ASGI = """
    import asyncio, json, llm
    async def api(scope, receive, send):
        if scope["type"] == "http":
            body = (await receive())["body"]
            note = body and json.loads(body)["note"]
            both = [asyncio.to_thread(llm.ask, note) for _ in "ab" if note]
            answer = (await asyncio.gather(*both) or ["null"])[0]
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": answer.encode()})
"""
HTTP_SERVER = """
    import http.server, json, os, llm
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            note = json.loads(self.rfile.read(int(self.headers["content-length"])))["note"]
            answer = [llm.ask(note), llm.ask(note)][0]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(answer.encode())
    http.server.ThreadingHTTPServer.request_queue_size = 128
    http.server.ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
NODE_ASK = """
    async function ask(note) {
      const body = JSON.stringify({ model: "old", messages: [{ role: "user", content: note }] });
      const url = `${process.env.OPENAI_BASE_URL}/chat/completions`;
      const reply = await fetch(url, { method: "POST", body });
      return (await reply.json()).choices[0].message.content;
    }
    const twice = async (line) =>
      (await Promise.all([1, 2].map(() => ask(JSON.parse(line).note))))[0];
"""
NODE_SERVER = """
    import http from "node:http";
    process.env.OPENAI_BASE_URL = "http://127.0.0.1:1";
    http.createServer((request, response) => {
      let body = "";
      request.on("data", (chunk) => (body += chunk));
      request.on("end", async () => response.end(body ? await twice(body) : ""));
    }).listen(process.argv[2], "127.0.0.1");
"""
NODE_COMMAND = """
    import readline from "node:readline";
    console.log("Ready.");
    console.log(JSON.stringify({ level: 30, msg: "listening" }));
    for await (const line of readline.createInterface({ input: process.stdin })) {
      console.log(await twice(line));
    }
"""
URL = "http://127.0.0.1:{port}/extract"
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="There is no Node.")


class Crowd:
    """Bills each call by its case. Past the first few cases, it answers once `size` are waiting."""

    def __init__(self, size):
        self.size, self.cases, self.waiting, self.most = size, set(), 0, 0

    async def __call__(self, asked):
        self.cases.add(number := shop_in(asked))
        self.waiting += 1
        self.most = max(self.most, self.waiting)
        for _ in range(3000 * (len(self.cases) > 6)):
            if self.most < self.size:
                await asyncio.sleep(0.01)
        self.waiting -= 1
        return Say(right(asked), usage=(1000 + number, 1))


def assert_booked_rightly(app, cases=20, at_once=1):
    app.cases = [case(number) for number in range(cases)]
    app.server.models["new"] = crowd = Crowd(at_once)
    app.server.models["old"] = Crowd(1)
    app.migration.update(concurrency=max(at_once, 4), repeats=1)
    assert app.migrate("--exhaustive").candidate["accuracy"] == 1
    assert crowd.most >= at_once
    trials = app.trials()
    assert len(trials) == 2 * cases
    for trial in trials:
        billed = [attempt.usage.input for turn in trial.turns for attempt in turn.attempts]
        assert billed == [1000 + int(trial.value["total"])] * 2


@pytest.mark.parametrize("way", WAYS)
def test_with_64_cases_at_once_each_call_is_booked_to_its_own(app, way):
    app.code(IMPORTS + WAYS[way])
    assert_booked_rightly(app, 80, 64)


@pytest.mark.parametrize("when", ["", "        start()\n"], ids=["on first use", "at import"])
def test_a_worker_that_serves_many_cases_gets_them_one_at_a_time(app, when):
    app.code(IMPORTS + WORKER + when)
    assert_booked_rightly(app, 12)


def test_a_python_server_takes_many_cases_at_once(app):
    app.code(HTTP_SERVER)
    app.migration["app"] = {"start": "python app.py", "url": URL}
    assert_booked_rightly(app, 80, 64)


def test_so_does_one_under_uvicorn(app):
    app.code(ASGI)
    app.migration["app"] = {"start": "python -m uvicorn app:api --port {port}", "url": URL}
    assert_booked_rightly(app, 20, 4)


@needs_node
def test_so_does_one_in_node(app):
    app.code(NODE_ASK + NODE_SERVER, "app.mjs")
    app.migration["app"] = {"start": "node app.mjs {port}", "url": URL}
    assert_booked_rightly(app, 80, 64)


def test_a_server_whose_calls_name_no_case_is_booked_by_process_and_a_bad_model_fails(app):
    # With -E, Python loads no hook, as a server in another language would not.
    app.code(HTTP_SERVER)
    app.migration["app"] = {"start": "python -E app.py", "url": URL}
    assert_booked_rightly(app)
    app.add_model("bad", wrong)
    assert app.migrate("--candidate", "openai/bad").code == 1


@needs_node
def test_a_command_takes_one_case_a_line_and_its_noise_is_no_answer(app):
    app.code(NODE_ASK + NODE_COMMAND, "app.mjs")
    app.migration["app"] = {"command": "node app.mjs"}
    assert_booked_rightly(app)


def test_a_call_that_a_case_leaves_running_is_still_its_own(app):
    app.code(f"""{IMPORTS}
        def extract(note):
            threading.Timer(0.05, llm.ask, [note]).start()
            return json.loads(llm.ask(note))
    """)
    assert_booked_rightly(app)


def test_a_call_that_belongs_to_no_case_rules_out_a_pass(app):
    app.code(f"""{IMPORTS}
        seen = []
        def extract(note):
            seen.append(__import__("contextvars").copy_context())
            if len(seen) == 15:
                seen[0].run(llm.ask, note)
            return json.loads(llm.ask(note))
    """)
    app.migration["concurrency"] = 1
    # Each run gets some way. If those trials were kept, a later run would need fewer than 15.
    for _ in range(6):
        ran = app.migrate()
        assert ran.code == 3 and "cannot be booked" in ran.text


def test_what_an_app_asks_as_it_is_imported_is_paid_for_and_moves_too(app):
    app.code("""
        import json, llm
        llm.ask("Paid at Shop 99")
        def extract(note):
            return json.loads(llm.ask(note))
    """)
    assert app.migrate().code == 0
    assert sorted(a.model for a in app.server.asked if "99" in a.last) == ["new", "old"]
    assert {len(trial.turns) for trial in app.trials()} == {1}


def test_an_answer_that_the_app_remembers_is_no_repeat(app):
    app.code("""
        import functools, json, llm
        ask = functools.cache(llm.ask)
        def extract(note):
            return json.loads(ask(note))
    """)
    assert app.migrate("--exhaustive").candidate["accuracy"] == 1
    notes = {each["input"]["note"] for each in app.cases}
    assert sum(asked.last in notes for asked in app.server.calls("new")) == 3 * len(notes)


def test_a_cache_that_both_sides_share_cannot_pass_one_model_off_as_the_other(app):
    app.code("""
        import json, llm, pathlib
        def extract(note):
            if not (kept := pathlib.Path(f"{note}.cache")).exists():
                kept.with_suffix(".new").write_text(answer := llm.ask(note))
                kept.write_text(answer)
            return json.loads(kept.read_text())
    """)
    app.server.models["new"] = lambda asked: Say(right(asked), delay=0.3)
    ran = app.migrate()
    assert ran.code == 3 and "cache" in ran.text


def test_nor_can_one_that_the_pinned_incumbent_left_behind(app):
    app.code("""
        import json, llm, pathlib
        def extract(note):
            if (kept := pathlib.Path(f"{note}.cache")).exists():
                return json.loads(kept.read_text())
            answer = llm.ask(note)
            if "Shop 1" in note:
                kept.write_text(answer)
            return json.loads(answer)
    """)
    assert app.run("pin", "--repeats", "1").code == 0
    ran = app.migrate()
    assert ran.code == 3 and "no model call" in ran.text
