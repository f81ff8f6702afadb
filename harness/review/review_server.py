"""The review page, served on loopback to one person. No other web page can read or change it."""

import re
import secrets
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Lock
from typing import Any, Literal, Protocol

import msgspec
from msgspec import Struct

from noworse.core.digest import digest
from noworse.core.errors import InputError, NoworseError
from noworse.harness.reports.page import ASSETS as REPORT_ASSETS

MOST_BODY_BYTES = 1 << 20

_ASSETS = Path(__file__).parent / "assets"
_FILES = {
    "": (_ASSETS / "review.html", "text/html"),
    "review.js": (_ASSETS / "review.js", "text/javascript"),
    "fields.js": (_ASSETS / "fields.js", "text/javascript"),
    "review.css": (_ASSETS / "review.css", "text/css"),
    "page.css": (REPORT_ASSETS / "page.css", "text/css"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Choice(Struct, frozen=True, forbid_unknown_fields=True):
    choice: Literal["left", "right", "both", "neither", "some", "corrected"]
    expect: str = ""
    assertion: str = ""
    accepted: tuple[int, ...] = ()
    """For `some`: which of more than two answers."""
    seen: str | None = None
    """The `version` of the item that the reviewer had on the screen."""


class StaleChoice(InputError):
    def __init__(self) -> None:
        super().__init__(
            "Your choice was not saved: this case was changed after the page showed it, "
            "by hand or in another review.",
            "This is how it stands now.",
        )


class Queue(Protocol):
    def __len__(self) -> int: ...

    def progress(self) -> object: ...

    def item(self, index: int) -> dict[str, Any]: ...

    def choose(self, index: int, choice: Choice) -> object: ...


class ReviewServer(ThreadingHTTPServer):
    def __init__(self, queue: Queue, port: int = 0) -> None:
        self.queue, self.lock, self.token = queue, Lock(), secrets.token_urlsafe(16)
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            problem = f"Port {port} cannot be used: {error.strerror}."
            raise InputError(problem, "Leave out --port to take a free one.") from None

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/{self.token}/"

    def item(self, index: int) -> dict[str, Any]:
        view = self.queue.item(index)
        return view | {"version": digest(view)}

    def choose(self, index: int, choice: Choice) -> object:
        """A choice holds only for what was shown, whichever tab it comes from."""
        if choice.seen is not None and choice.seen != self.item(index)["version"]:
            raise StaleChoice
        return self.queue.choose(index, choice)


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer
    timeout = 30

    def do_GET(self) -> None:
        route, queue = self._route(), self.server.queue
        if route is None:
            return self._refuse(HTTPStatus.FORBIDDEN, "Open the address that noworse printed.")
        if route in _FILES:
            path, kind = _FILES[route]
            return self._send(HTTPStatus.OK, path.read_bytes(), kind)
        if route == "progress":
            return self._answer(queue.progress)
        if (index := self._index(route)) is None:
            return self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")
        return self._answer(self.server.item, index)

    def do_POST(self) -> None:
        route, length = self._route(), self.headers.get("Content-Length", "")
        if route is None or (index := self._index(route)) is None:
            return self._refuse(HTTPStatus.FORBIDDEN, "Open the address that noworse printed.")
        if not re.fullmatch(r"[0-9]{1,9}", length) or int(length) > MOST_BODY_BYTES:
            return self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "That label is too long.")
        try:
            choice = msgspec.json.decode(self.rfile.read(int(length)), type=Choice)
        except ValueError as error:
            return self._refuse(HTTPStatus.BAD_REQUEST, f"That is no choice: {error}.")
        return self._answer(self.server.choose, index, choice)

    def log_message(self, format: str, *args: Any) -> None:
        """Silent, since each path holds the token."""

    def _route(self) -> str | None:
        """None for a wrong token, another site's page, or another name that points at loopback."""
        hosts = [f"{name}:{self.server.server_port}" for name in ("127.0.0.1", "localhost")]
        host, origin = self.headers.get("Host"), self.headers.get("Origin")
        token, slash, route = self.path[1:].partition("/")
        known = secrets.compare_digest(token.encode(), self.server.token.encode()) and slash
        return route if known and host in hosts and origin in (None, f"http://{host}") else None

    def _index(self, route: str) -> int | None:
        found = re.fullmatch(r"items/([0-9]{1,9})", route)
        return int(found[1]) if found and int(found[1]) < len(self.server.queue) else None

    def _answer(self, action: Callable[..., object], *arguments: object) -> None:
        try:
            with self.server.lock:
                document = action(*arguments)
        except NoworseError as error:
            stale = isinstance(error, StaleChoice)
            status = HTTPStatus.PRECONDITION_FAILED if stale else HTTPStatus.CONFLICT
            return self._refuse(status, f"{error.problem} {error.remedy}".strip())
        return self._send(HTTPStatus.OK, msgspec.json.encode(document), "application/json")

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self._send(status, msgspec.json.encode({"error": reason}), "application/json")

    def _send(self, status: HTTPStatus, body: bytes, kind: str) -> None:
        self.send_response(status)
        own = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (_HEADERS | own).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
