"""Marks each request to the proxy with the case that it is made for."""

import contextvars
import functools
import importlib.machinery
import json
import os
import threading

from noworse_imports import after_import

HEADER = "x-noworse-case"
SETTINGS = json.loads(os.environ.get("NOWORSE_APP", "{}"))
PROXY = SETTINGS.get("proxy", "")


class Work:
    """One case, and what it has started that may outlast it."""

    def __init__(self, tag):
        self.tag = tag
        self.pending = []
        """Each tells whether it has ended."""


current = contextvars.ContextVar("noworse_case", default=None)
_inherited = contextvars.ContextVar("noworse_inherited", default=False)


def begin(tag):
    work = Work(tag) if tag else None
    current.set(work)
    _inherited.set(False)
    return work


def _destination(url):
    """Where a request goes instead, if it is one for a model."""
    if url.startswith(PROXY):
        return url
    for address, path in SETTINGS["redirects"].items():
        if url.startswith(address + "/"):
            return f"{PROXY}/{path}{url[len(address) :]}"
    return None


def _tag():
    work = current.get()
    return work.tag if work else ""


def _wrap(owner, name):
    """The decorated function takes the place of a method, which it gets as its first argument."""
    original = getattr(owner, name)

    def decorate(wrapper):
        @functools.wraps(original)
        def method(*args, **kwargs):
            return wrapper(original, *args, **kwargs)

        setattr(owner, name, method)

    return decorate


def _httpx(module):
    def send(original, client, request, *args, **kwargs):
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


def _aiohttp(module):
    @_wrap(module.ClientSession, "_request")
    def request(original, session, method, str_or_url, **kwargs):
        url = _destination(str(str_or_url))
        if url:
            kwargs["headers"] = {**dict(kwargs.get("headers") or {}), HEADER: _tag()}
        return original(session, method, url or str_or_url, **kwargs)


def _requests(module):
    @_wrap(module.Session, "request")
    def request(original, session, method, url, *args, **kwargs):
        return original(session, method, _destination(str(url)) or url, *args, **kwargs)


def _http_client(module):
    @_wrap(module.HTTPConnection, "putrequest")
    def putrequest(original, connection, *args, **kwargs):
        original(connection, *args, **kwargs)
        if PROXY.startswith(f"http://{connection.host}:{connection.port}/"):
            connection.putheader(HEADER, _tag())


def _threads():
    @_wrap(threading.Thread, "start")
    def start(original, thread):
        work, run = current.get(), thread.run

        def run_for_case():
            current.set(work)
            _inherited.set(True)
            run()

        if work:
            thread.run = run_for_case
            work.pending.append(lambda: not thread.is_alive())
        original(thread)


def _executor(module):
    @_wrap(module.ThreadPoolExecutor, "submit")
    def submit(original, pool, function, /, *args, **kwargs):
        work = current.get()

        def run_for_case():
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


def _queue(module):
    """A worker that one case started may go on to serve others. It then stops naming a case."""

    def put(original, queue, *args):
        writers = queue.__dict__.setdefault("_noworse_writers", set())
        if len(writers) < 2:
            writers.add(_tag())
        return original(queue, *args)

    def get(original, queue):
        if _inherited.get() and queue.__dict__.get("_noworse_writers", set()) - {_tag()}:
            current.set(None)
        return original(queue)

    for kind in (module.Queue, module.PriorityQueue):
        _wrap(kind, "_put")(put)
        _wrap(kind, "_get")(get)


def _tasks(module):
    @_wrap(module.BaseEventLoop, "create_task")
    def create_task(original, *args, **kwargs):
        work, token = current.get(), _inherited.set(True)
        try:
            task = original(*args, **kwargs)
        finally:
            _inherited.reset(token)
        if work:
            work.pending.append(task.done)
        return task


def _http_server(module):
    @_wrap(module.BaseHTTPRequestHandler, "parse_request")
    def parse_request(original, handler):
        parsed = original(handler)
        begin(parsed and handler.headers.get(HEADER))
        return parsed


def _uvicorn(module):
    @_wrap(module.Config, "load")
    def load(original, config):
        original(config)
        app = config.loaded_app

        async def booked(scope, receive, send):
            begin(dict(scope.get("headers", ())).get(HEADER.encode(), b"").decode())
            await app(scope, receive, send)

        config.loaded_app = booked


def _keep_variables():
    """`load_dotenv(override=True)` would bring back the real keys, addresses and model."""

    @_wrap(type(os.environ), "__setitem__")
    def set_variable(original, environ, name, value):
        if name not in SETTINGS["fixed"]:
            original(environ, name, value)


def _keep_no_bytecode():
    """Of the app's own files. Python trusts it after an edit within the same second."""
    root = os.getcwd() + os.sep  # noqa: PTH109

    @_wrap(importlib.machinery.SourceFileLoader, "set_data")
    def set_data(original, loader, path, *args, **kwargs):
        if not str(path).startswith(root) or "site-packages" in str(path):
            original(loader, path, *args, **kwargs)


def _agents(module):
    """The app can turn these uploads back on in code, and they hold its inputs and outputs."""
    if hasattr(module, "BackendSpanExporter"):
        for name in ("export", "_export_with_deadline"):
            setattr(module.BackendSpanExporter, name, lambda *args, **kwargs: None)


def install():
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
