"""What the router adds to a request, in process and as `noworse serve`, beside LiteLLM's proxy.

    python -m benchmarks.live [PATH/TO/litellm]

The model is scripted and answers at once, so all that is timed is overhead. A chat request holds
the refund example's prompt and five tools, and its reply is a tool call, which a canary checks.
Each server is pinned to one core; the model and the client share another. Linux only.
"""

import asyncio
import json
import os
import secrets
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import numpy as np

from benchmarks.live_wire import Client, flood
from benchmarks.workload import cpu_seconds
from noworse import Router
from noworse.baml.project import Project
from noworse.baml.runtime import Runtime
from testkit.kills import kill_writers
from testkit.project import UserProject
from testkit.rollout import passed, process, rollout, serving, settled, until
from testkit.shop import EXAMPLE, Shop

CALLS, ROUND_TRIPS, FLOOD_SECONDS, FLIPS, KILLS = 3000, 500, 4, 20, 20
KEY = f"sk-{secrets.token_hex(16)}"
STAGES = {"off": ("shadow", "0"), "shadow 10%": ("shadow", "10%"), "canary": ("canary", "100%")}
SERVER_CORE, CLIENT_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
PROMPT = (EXAMPLE / "prompts/refund.md").read_text()
TOOLS = json.loads((EXAMPLE / "tools/refund.json").read_text())
numbers = count(1000)


def talk() -> list[dict]:
    """Never the same twice, so that no cache helps."""
    return [{"role": "user", "content": f"Refund order A{next(numbers)}; I am jo@corp.example."}]


def note() -> dict:
    return {"note": f"Paid {(number := next(numbers))}.50 at Shop {number}"}


def chat_body(model: str) -> dict:
    """What an app sends with no router: its own prompt and tools."""
    messages = [{"role": "system", "content": PROMPT}, *talk()]
    return {"model": model, "messages": messages, "tools": TOOLS}


async def added(direct, routed, calls: int) -> tuple[float, float]:
    """Milliseconds more at p50 and at p99, from calls that take turns."""
    times = np.empty((calls + 50, 2))
    for row in times:
        for column, call in enumerate((direct, routed)):
            started = time.perf_counter()
            await call()
            row[column] = (time.perf_counter() - started) * 1000
    (p50, p99) = np.percentile(times[50:], [50, 99], axis=0)
    return p50[1] - p50[0], p99[1] - p99[0]


async def in_process(url: str, is_chat: bool) -> None:
    runtime = None if is_chat else Runtime(Project.load(Path("baml_src")), "Extract", "Old", {})

    async def direct():
        body = json.dumps(chat_body("old")) if is_chat else runtime.request(note()).body
        async with session.post(f"{url}/chat/completions", data=body) as response:
            message = (await response.json())["choices"][0]["message"]
        return message if is_chat else runtime.parse(message["content"])

    async def awaited():
        await (router.achat(talk()) if is_chat else router.acall(note()))

    async def blocking():
        router.chat(talk()) if is_chat else router.call(note())

    async def row(label: str) -> None:
        figures = [*await added(direct, awaited, CALLS), *await added(direct, blocking, CALLS)]
        print(
            f"{'chat' if is_chat else 'BAML'}, {label:24}" + "".join(f"{f:10.2f}" for f in figures)
        )

    async with aiohttp.ClientSession() as session:
        with Router() as router:
            for label, step in STAGES.items():
                settled(*step)
                await row(label)
            settled(*STAGES["shadow 10%"])
            with closing(sqlite3.connect(".noworse/live.sqlite", 60)) as other:
                other.execute("BEGIN EXCLUSIVE")
                await row("shadow, store locked")


async def as_server(label: str, model_url: str, url: str, pid: int) -> None:
    def body() -> bytes:
        return json.dumps(chat_body("refund")).encode()

    async with Client(model_url, KEY) as near, Client(url, KEY) as far:
        p50, p99 = await added(lambda: near.post(body()), lambda: far.post(body()), ROUND_TRIPS)
    before = cpu_seconds(pid)
    answered, seconds = await flood(url, KEY, iter(body, None), FLOOD_SECONDS)
    cpu_ms = (cpu_seconds(pid) - before) / answered * 1000
    print(f"{label:30}{p50:10.2f}{p99:10.2f}{answered / seconds:10,.0f}{cpu_ms:10.2f}")


async def slowest_flip(url: str) -> float:
    """From the start of the command to the first answer of the other model."""
    body, slowest = json.dumps({"model": "refund", "messages": talk()}).encode(), 0.0
    async with Client(url, KEY) as client:
        for step, side in [(["rollback"], b"incumbent"), (["canary", "1"], b"candidate")] * FLIPS:
            started = time.perf_counter()
            rollout(*step)
            while side not in await client.post(body):
                await asyncio.sleep(0.002)
            slowest = max(slowest, time.perf_counter() - started)
    return slowest


def pinned(core: int) -> dict:
    return {"preexec_fn": lambda: os.sched_setaffinity(0, {core})}


@contextmanager
def litellm_proxy(program: str, model_url: str):
    route = {"model": "openai/old", "api_base": model_url, "api_key": "unused"}
    config = {"model_list": [{"model_name": "refund", "litellm_params": route}]}
    Path("litellm.yaml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    offline = ("LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS")
    env = dict.fromkeys(offline, "True") | {"PATH": os.environ["PATH"], "LITELLM_MASTER_KEY": KEY}
    env |= {"LITELLM_LOG": "ERROR", "LITELLM_MODE": "PRODUCTION", "LITELLM_TELEMETRY": "False"}
    command = [program, "--config", "litellm.yaml", "--host", "127.0.0.1", "--port", str(port)]

    def listens() -> bool:
        assert proxy.poll() is None, "LiteLLM's proxy did not start"
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen(command, env=env, **quiet, **pinned(SERVER_CORE)) as proxy:
        try:
            until(listens, 240)
            yield f"http://127.0.0.1:{port}/v1", proxy.pid
        finally:
            proxy.kill()


def servers(model_url: str, litellm: str | None) -> None:
    print(f"\n{'':30}   +p50 ms   +p99 ms     req/s    CPU ms")
    with serving(env=os.environ | {"NOWORSE_TOKEN": KEY}, **pinned(SERVER_CORE)) as server:
        os.sched_setaffinity(0, {CLIENT_CORE})
        for label, step in STAGES.items():
            settled(*step)
            asyncio.run(as_server(f"noworse serve, {label}", model_url, server.url, server.pid))
        flip = asyncio.run(slowest_flip(server.url))
    if litellm:
        with litellm_proxy(litellm, model_url) as (url, pid):
            asyncio.run(as_server("LiteLLM proxy", model_url, url, pid))
    print(f"\nThe slowest of {2 * FLIPS} flag changes took effect after {flip * 1000:.0f} ms.")


def import_ms() -> float:
    script = "import time; t = time.perf_counter(); from noworse import Router\n"
    script += "print((time.perf_counter() - t) * 1000)"
    return min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5))


def main(litellm: str | None) -> None:
    model = [sys.executable, "-m", "benchmarks.live_wire"]
    with process(model, **pinned(CLIENT_CORE)) as running, tempfile.TemporaryDirectory() as folder:
        url = running.stdout.readline().strip()
        server = SimpleNamespace(url=url, models={}, asked=[])
        expense, shop = (
            UserProject(Path(folder, "baml"), server),
            Shop(Path(folder, "chat"), server),
        )
        greeting = {"expect": {"text": "What is your order number?"}}
        shop.keep("eligible", 0)
        shop.cases = [{"input": f"Hello {number}", **greeting} for number in range(40)]
        print(f"Load average at the start: {os.getloadavg()[0]:.1f}\n")
        print(f"{'In process, ms added':30} async p50       p99  sync p50       p99")
        for project in (expense, shop):
            project.write()
            with chdir(project.root):
                passed(project, shadow={"queue": 10**6})
                asyncio.run(in_process(url, project is shop))
        with chdir(shop.root):
            servers(url, litellm)
        acknowledged, lost = kill_writers(str(Path(folder, "kills.sqlite")), KILLS)
    print(f"{KILLS} SIGKILLs lost {lost} of {acknowledged:,} flag changes, approvals and samples.")
    print(f"`from noworse import Router` takes {import_ms():.0f} ms.")


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).absolute()) if sys.argv[1:] else None)
