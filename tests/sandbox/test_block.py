import asyncio
import hashlib
import random
import socket
import socketserver
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from noworse.core.errors import InputError
from noworse.harness.tasks.app.sandbox.box import Sandbox
from noworse.harness.tasks.app.sandbox.names import Names
from noworse.harness.tasks.app.sandbox.runtimes import loads_hooks
from testkit.sandboxes import require_program, running_service
from tests.sandbox.helpers import node, python, run, start

CLIENTS = {
    "urllib": lambda url: python(f"""
        import urllib.request
        try: print(urllib.request.urlopen({url!r}).read().decode())
        except OSError: print("failed")"""),
    "asyncio": lambda url: python(f"""
        import asyncio, httpx
        try: print(asyncio.run(httpx.AsyncClient(verify=False).get({url!r})).text)
        except httpx.ConnectError: print("failed")"""),
    "fetch": lambda url: node(
        f"fetch({url!r}).then(r => r.text()).catch(() => 'failed').then(console.log)"
    ),
    "node:http": lambda url: node(f"""
        require({url.partition(":")[0]!r}).get({url!r}, r => r.pipe(process.stdout))
          .on("error", () => console.log("failed"))"""),
    "a child": lambda url: python(f"import subprocess; subprocess.run({CLIENTS['fetch'](url)!r})"),
}
each_client = pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)


@each_client
def test_a_server_that_is_not_allowed_sees_no_connection_and_is_named(either, client, service):
    assert run(client(f"http://{service.host}/")) == ("failed", [service.host])
    assert not service.connections


@each_client
def test_a_refused_name_is_given_with_its_port(either, client):
    assert run(client("https://API.vendor.test/v1")) == ("failed", ["api.vendor.test:443"])


@each_client
def test_an_allowed_server_answers(either, client, service):
    assert run(client(f"http://localhost:{service.port}/"), [service.host]) == ("hello", [])


def test_noworses_own_ports_are_open(either, service):
    assert run(CLIENTS["urllib"](f"http://{service.host}/"), (), [service.port]) == ("hello", [])


def test_allowing_a_host_opens_neither_its_other_ports_nor_that_port_elsewhere(either, service):
    with running_service("127.0.0.9") as other:
        allow = [f"127.0.0.1:{other.port}", f"127.0.0.9:{service.port}"]
        assert run(CLIENTS["urllib"](f"http://{other.host}/"), allow) == ("failed", [other.host])
        assert run(CLIENTS["urllib"](f"http://{other.host}/"), [other.host]) == ("hello", [])


def test_all_lifts_the_block(service):
    assert run(CLIENTS["urllib"](f"http://{service.host}/"), "all", hooks=False) == ("hello", [])


def test_an_allowed_name_is_looked_up_outside_the_namespace(namespace, service, monkeypatch):
    lookup = socket.getaddrinfo
    known = {"orders.test": "127.0.0.1"}
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest: lookup(known[host], *rest))
    host = f"orders.test:{service.port}"
    assert run(CLIENTS["fetch"](f"http://{host}/"), [host]) == ("hello", [])


def test_a_namespace_holds_any_language_and_an_emptied_environment(namespace, service):
    require_program("curl")
    for host in (service.host, "pay.invalid:8443"):
        assert run(["env", "-i", "curl", "-s", f"http://{host}/"], hooks=False) == ("", [host])
    assert not service.connections


def test_a_namespace_has_no_device_but_loopback_and_leaves_the_machine_as_it_was(namespace):
    hosts = Path("/etc/hosts").read_text()
    printed, _ = run(python("import os, socket; print(os.getcwd(), os.getuid())"))
    assert printed.split()[0] == str(Path.cwd())
    routes, _ = run(["cat", "/proc/net/route"])
    assert not routes.splitlines()[1:]
    assert Path("/etc/hosts").read_text() == hosts


def test_a_name_that_is_given_straight_to_a_socket_is_named(either):
    code = """
        import socket
        try: socket.socket().connect(("db.test", 5432))
        except OSError: pass"""
    assert run(python(code)) == ("", ["db.test:5432"])


def test_a_name_that_is_only_looked_up_is_named(either):
    code = """
        import socket
        socket.gethostbyname("localhost")
        try: socket.gethostbyname("wiki.test")
        except OSError: pass"""
    assert run(python(code)) == ("", ["wiki.test"])


def test_a_web_proxy_hides_no_host_and_is_used_only_if_allowed(either, service, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://{service.host}")
    client = CLIENTS["urllib"]("http://pay.test/")
    assert run(client) == ("failed", ["pay.test:80"])
    assert run(client, [service.host]) == ("hello", [])


def test_an_apps_own_server_is_open_to_it_even_if_tried_too_early(either):
    code = """
        import socket
        server = socket.socket()
        server.bind(("127.0.0.1", 0))
        assert socket.socket().connect_ex(server.getsockname())
        server.listen()
        print(socket.socket().connect_ex(server.getsockname()))"""
    assert run(python(code)) == ("0", [])
    code = """
        const server = require("http").createServer((_, r) => r.end("own")).listen(0, "127.0.0.1",
          () => fetch(`http://localhost:${server.address().port}`).then(r => r.text())
            .then(console.log).finally(() => process.exit()))"""
    assert run(node(code)) == ("own", [])


def test_udp_is_dropped(either):
    with socket.socket(type=socket.SOCK_DGRAM) as metrics:
        metrics.bind(("127.0.0.1", 0))
        port = metrics.getsockname()[1]
        sending = f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {port}))"
        assert run(python(f"import socket; print({sending})")) == ("1", [])
        sending = f"s.send('x', {port}, '127.0.0.1', () => s.close())"
        assert run(node(f"const s = require('dgram').createSocket('udp4'); {sending}")) == ("", [])
        with pytest.raises(BlockingIOError):
            metrics.recv(1, socket.MSG_DONTWAIT)


def test_a_relay_carries_every_byte_and_half_a_close(namespace):
    class Echo(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(self.rfile.read())

    with running_service(handler=Echo) as echo:
        code = f"""
            import hashlib, random, socket
            with socket.create_connection(("127.0.0.1", {echo.port})) as link:
                link.sendall(random.Random(1).randbytes(20_000_000))
                link.shutdown(socket.SHUT_WR)
                print(hashlib.sha256(link.makefile("rb").read()).hexdigest())"""
        sent = hashlib.sha256(random.Random(1).randbytes(20_000_000)).hexdigest()
        assert run(python(code), [echo.host]) == (sent, [])


@pytest.mark.parametrize("address", ["127.0.0.1", "localhost"])
def test_noworse_reaches_a_server_inside_once_it_listens(namespace, address):
    code = f"""
        require("net").createServer(c => c.end("inside")).listen(8000, {address!r})"""

    async def ask():
        async with Sandbox((), (), 8000, True) as box:
            with pytest.raises(ConnectionRefusedError):
                await asyncio.open_connection("127.0.0.1", box.port_in)
            process = await start(box, node(code))
            while socket.socket().connect_ex(("127.0.0.1", box.port_in)):
                await asyncio.sleep(0.02)
            reader, _ = await asyncio.open_connection("127.0.0.1", box.port_in)
            answer = await reader.read(), box.blocked()
        await process.wait()
        return answer

    assert asyncio.run(ask()) == (b"inside", [])


def test_an_app_that_nothing_can_hold_is_not_run(runtime, tmp_path):
    with pytest.raises(InputError, match="allow: all"):
        run(["touch", str(tmp_path / "ran")], hooks=False)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("command", "held"),
    [
        ("python3.12 -u app.py -I", True),
        (".venv/bin/python -m app", True),
        ("python -I app.py", False),
        ("python -X utf8 -uS app.py", False),
        ("node run.mjs", True),
        ("npm start", True),
        ("uv run app.py", True),
        ("poetry run serve", True),
        ("serve --port 1", True),
        ("./tsx app.ts", True),
        ("./isolated", False),
        ("./run.sh", False),
        ("uv run ./run.sh", False),
        ("go run .", False),
        ("bun run.ts", False),
    ],
)
def test_only_a_command_that_loads_the_hooks_counts_as_held(command, held, tmp_path):
    for name, first in {
        "serve": "/app/.venv/bin/python",
        "tsx": "/usr/bin/env node",
        "isolated": "/usr/bin/python3 -Es",
        "run.sh": "/bin/sh",
    }.items():
        (tmp_path / name).write_text(f"#!{first}\n")
        (tmp_path / name).chmod(0o755)
    assert loads_hooks(command.split(), tmp_path, str(tmp_path)) is held


@given(st.binary(max_size=40))
def test_the_name_server_survives_any_bytes_and_keeps_only_plain_names(label):
    names = Names()
    names.answer(label)
    names.answer(bytes(12) + bytes([len(label)]) + label + b"\0\0\1\0\1")
    assert names.name("127.77.0.1").isprintable()
