"""What tests of an app's sandbox need. Every address in them is on loopback."""

import os
import shutil
import socketserver
import subprocess
import threading
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler

import pytest

WITHOUT_NAMESPACES = (
    *("unshare", "-r", "sh", "-c"),
    'echo 0 > /proc/sys/user/max_net_namespaces && exec "$@"',
    "sh",
)
"""Before a command: the kernel then refuses it a network namespace, as in most containers."""


def require(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_program(name):
    require(shutil.which(name), f"There is no {name} on PATH.")


@cache
def _has_namespaces():
    return shutil.which("unshare") and not subprocess.run(["unshare", "-rnm", "true"]).returncode


def require_namespaces():
    require(_has_namespaces(), "No user namespace can be made here.")


class _Hello(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.send_response(200)
        self.send_header("content-length", "5")
        self.end_headers()
        self.wfile.write(b"hello")

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Service(socketserver.ThreadingTCPServer):
    """Stands for something real that an app talks to. It counts connections."""

    daemon_threads = True
    connections = 0

    @property
    def port(self):
        return self.server_address[1]

    @property
    def host(self):
        return "{}:{}".format(*self.server_address)

    def verify_request(self, *_):
        self.connections += 1
        return True


@contextmanager
def running_service(address="127.0.0.1", handler=_Hello):
    with Service((address, 0), handler) as service:
        threading.Thread(target=service.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield service
        finally:
            service.shutdown()
