"""Marks each request to the proxy with the case that it is made for."""

from __future__ import annotations

import contextvars
import functools
import importlib.machinery
import json
import os
import threading

from noworse_imports import after_import

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

HEADER = "x-noworse-case"
SETTINGS = json.loads(os.environ.get("NOWORSE_APP", "{}"))
PROXY = SETTINGS.get("proxy", "")


class Work:
    """One case, and what it has started that may outlast it."""

    def __init__(self, tag: str) -> None:
        self.tag = tag
        self.pending: list[Callable[[], bool]] = []
        """Each tells whether it has ended."""


current: contextvars.ContextVar[Work | None] = contextvars.ContextVar("noworse_case", default=None)
_inherited = contextvars.ContextVar("noworse_inherited", default=False)


def begin(tag: str | None) -> Work | None:
    work = Work(tag) if tag else None
    current.set(work)
    _inherited.set(False)
    return work


def _destination(url: str) -> str | None:
    """Where a request goes instead, if it is one for a model."""
    if url.startswith(PROXY):
        return url
    for address, path in SETTINGS["redirects"].items():
        if url.startswith(address + "/"):
            return f"{PROXY}/{path}{url[len(address) :]}"
    return None


def _tag() -> str:
    work = current.get()
    return work.tag if work else ""


def _wrap(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """The decorated function takes the place of a method, which it gets as its first argument."""
    original = getattr(owner, name)

    def decorate(wrapper: Callable[..., Any]) -> None:
        @functools.wraps(original)
        def method(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        setattr(owner, name, method)

    return decorate


def _httpx(module: ModuleType) -> None:
    def send(
        original: Callable[..., Any], client: Any, request: Any, *args: Any, **kwargs: Any
    ) -> Any:
        url = _destination(str(request.url))
        if url:
            request.url = module.URL(url)
            request.headers[HEADER] = _tag()
            # A connection is tied to its event loop, and each case may run a loop of its own.
            if isinstance(client, module.AsyncClient):
                request.headers["connection"] = "close"
        return original(client, request, *args, **kwargs)

    _wrap(module.Client, "send")(send)
    _wrap(module.AsyncClient, "send")(send)


def _aiohttp(module: ModuleType) -> None:
    @_wrap(module.ClientSession, "_request")
    def request(
        original: Callable[..., Any], session: Any, method: str, str_or_url: Any, **kwargs: Any
    ) -> Any:
        url = _destination(str(str_or_url))
        if url:
            kwargs["headers"] = {**dict(kwargs.get("headers") or {}), HEADER: _tag()}
        return original(session, method, url or str_or_url, **kwargs)


def _requests(module: ModuleType) -> None:
    @_wrap(module.Session, "request")
    def request(
        original: Callable[..., Any], session: Any, method: str, url: str, *args: Any, **kwargs: Any
    ) -> Any:
        return original(session, method, _destination(str(url)) or url, *args, **kwargs)


def _http_client(module: ModuleType) -> None:
    @_wrap(module.HTTPConnection, "putrequest")
    def putrequest(
        original: Callable[..., Any], connection: Any, *args: Any, **kwargs: Any
    ) -> None:
        original(connection, *args, **kwargs)
        if PROXY.startswith(f"http://{connection.host}:{connection.port}/"):
            connection.putheader(HEADER, _tag())


def _threads() -> None:
    @_wrap(threading.Thread, "start")
    def start(original: Callable[..., Any], thread: Any) -> None:
        work, run = current.get(), thread.run

        def run_for_case() -> None:
            current.set(work)
            _inherited.set(True)
            run()

        if work:
            thread.run = run_for_case
            work.pending.append(lambda: not thread.is_alive())
        original(thread)


def _executor(module: ModuleType) -> None:
    @_wrap(module.ThreadPoolExecutor, "submit")
    def submit(
        original: Callable[..., Any],
        pool: Any,
        function: Callable[..., Any],
        /,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        work = current.get()

        def run_for_case() -> Any:
            token = current.set(work)
            try:
                return function(*args, **kwargs)
            finally:
                current.reset(token)

        # The pool's own threads belong to no case.
        token = current.set(None)
        try:
            future = original(pool, run_for_case)
        finally:
            current.reset(token)
        if work:
            work.pending.append(future.done)
        return future


def _queue(module: ModuleType) -> None:
    """A worker that one case started may go on to serve others. It then stops naming a case."""

    def put(original: Callable[..., Any], queue: Any, *args: Any) -> Any:
        writers = queue.__dict__.setdefault("_noworse_writers", set())
        if len(writers) < 2:
            writers.add(_tag())
        return original(queue, *args)

    def get(original: Callable[..., Any], queue: Any) -> Any:
        if _inherited.get() and queue.__dict__.get("_noworse_writers", set()) - {_tag()}:
            current.set(None)
        return original(queue)

    for kind in (module.Queue, module.PriorityQueue):
        _wrap(kind, "_put")(put)
        _wrap(kind, "_get")(get)


def _tasks(module: ModuleType) -> None:
    @_wrap(module.BaseEventLoop, "create_task")
    def create_task(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        work, token = current.get(), _inherited.set(True)
        try:
            task = original(*args, **kwargs)
        finally:
            _inherited.reset(token)
        if work:
            work.pending.append(task.done)
        return task


def _http_server(module: ModuleType) -> None:
    @_wrap(module.BaseHTTPRequestHandler, "parse_request")
    def parse_request(original: Callable[..., Any], handler: Any) -> Any:
        parsed = original(handler)
        begin(parsed and handler.headers.get(HEADER))
        return parsed


def _uvicorn(module: ModuleType) -> None:
    @_wrap(module.Config, "load")
    def load(original: Callable[..., Any], config: Any) -> None:
        original(config)
        app = config.loaded_app

        async def booked(scope: Any, receive: Any, send: Any) -> None:
            begin(dict(scope.get("headers", ())).get(HEADER.encode(), b"").decode())
            await app(scope, receive, send)

        config.loaded_app = booked


def _keep_variables() -> None:
    """`load_dotenv(override=True)` would bring back the real keys, addresses and model."""

    @_wrap(type(os.environ), "__setitem__")
    def set_variable(original: Callable[..., Any], environ: Any, name: str, value: Any) -> None:
        if name not in SETTINGS["fixed"]:
            original(environ, name, value)


def _keep_no_bytecode() -> None:
    """Of the app's own files. Python trusts it after an edit within the same second."""
    root = os.getcwd() + os.sep  # noqa: PTH109

    @_wrap(importlib.machinery.SourceFileLoader, "set_data")
    def set_data(
        original: Callable[..., Any], loader: Any, path: Any, *args: Any, **kwargs: Any
    ) -> None:
        if not str(path).startswith(root) or "site-packages" in str(path):
            original(loader, path, *args, **kwargs)


def _agents(module: ModuleType) -> None:
    """The app can turn these uploads back on in code, and they hold its inputs and outputs."""
    if hasattr(module, "BackendSpanExporter"):
        for name in ("export", "_export_with_deadline"):
            setattr(module.BackendSpanExporter, name, lambda *args, **kwargs: None)


def install() -> None:
    if not PROXY:
        return
    _keep_variables()
    _keep_no_bytecode()
    _threads()
    for name, change in {
        "httpx": _httpx,
        "httpx2": _httpx,
        "aiohttp.client": _aiohttp,
        "requests.sessions": _requests,
        "http.client": _http_client,
        "concurrent.futures.thread": _executor,
        "queue": _queue,
        "asyncio.queues": _queue,
        "asyncio.base_events": _tasks,
        "http.server": _http_server,
        "uvicorn.config": _uvicorn,
        "agents.tracing.processors": _agents,
    }.items():
        after_import(name, change)
