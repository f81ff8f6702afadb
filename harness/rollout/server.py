"""The HTTP face of the router, and who may use it: it spends the project's API keys."""

import asyncio
import hmac
import logging
import signal
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import lru_cache, partial
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError
from msgspec import Struct

from noworse.core.errors import InputError, NoworseError, suggest
from noworse.harness.providers.formats.reply import Json
from noworse.harness.proxy.exchange import Completion, Failure, RefusedPart
from noworse.harness.proxy.relay import SIDE_HEADER
from noworse.harness.proxy.replies import (
    FORMATS,
    Responder,
    WireFormat,
    failure_response,
    json_response,
)
from noworse.harness.rollout.actions import ActionConflict, UnknownAction
from noworse.harness.rollout.answers import Answer, Unanswered
from noworse.harness.rollout.dispatch import Dispatcher, signal_name
from noworse.harness.rollout.failures import as_failure
from noworse.harness.rollout.gateway import pass_on
from noworse.harness.rollout.watcher import LiveModel

MAX_REQUEST_BYTES = 32 << 20

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class _UnknownModel(InputError):
    pass


class _Routing(Struct):
    """The parts of a request that are for the router, and not for a model."""

    user: str | None = None
    safety_identifier: str | None = None
    forbid: list[str] = []


class _Signal(Struct, forbid_unknown_fields=True):
    signal: str
    user: str | None = None


class _Held(Struct, forbid_unknown_fields=True):
    tool: str
    arguments: dict[str, Any] = {}


_STATUSES: dict[type, int] = {
    _UnknownModel: 404,
    UnknownAction: 404,
    ActionConflict: 409,
    InputError: 400,
}


TOKEN_VARIABLE = "NOWORSE_TOKEN"
_SHORTEST_TOKEN = 16


class Access:
    def __init__(self, host: str, token: str | None) -> None:
        make = "Make one with `openssl rand -hex 24`."
        if not token and not _is_loopback(host):
            problem = f"Serving beyond this machine needs a token in {TOKEN_VARIABLE}."
            raise InputError(problem, make)
        if token and not _is_loopback(host) and len(token) < _SHORTEST_TOKEN:
            raise InputError(f"{TOKEN_VARIABLE} has under {_SHORTEST_TOKEN} characters.", make)
        self._token = token.strip().encode() if token else None

    def refusal(self, headers: Mapping[str, str]) -> tuple[int, str] | None:
        """The status and message for a request that may not pass."""
        if self._token is not None:
            # Anthropic's and Google's SDKs each have a header of their own for the key.
            key = headers.get("x-api-key") or headers.get("x-goog-api-key")
            sent = headers.get("authorization") or f"Bearer {key or ''}"
            scheme, _, given = sent.partition(" ")
            same = hmac.compare_digest(given.encode(errors="replace"), self._token)
            known = same and scheme.lower() == "bearer"
            return None if known else (401, f"Give the server's {TOKEN_VARIABLE} as the API key.")
        # A web page can post to loopback, and can point a name of its own there.
        if "origin" in headers or not _names_loopback(headers.get("host", "")):
            return 403, f"Without {TOKEN_VARIABLE}, only programs that call loopback are served."
        return None


class Server:
    def __init__(self, dispatchers: Sequence[Dispatcher], access: Access) -> None:
        self._dispatchers = {each.name: each for each in dispatchers}
        self._access = access
        for each in dispatchers:
            _require_no_loop(each)

    async def run(self, host: str, port: int, announce: Callable[[str], None]) -> None:
        """Until SIGINT or SIGTERM. Requests in flight then finish."""
        (log := logging.getLogger("noworse.serve")).addFilter(_quotes_no_request)
        application = self._application()
        runner = web.AppRunner(application, access_log=None, logger=log, handler_cancellation=True)
        await runner.setup()
        stop = asyncio.Event()
        for each in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(each, stop.set)
        try:
            await _listen(runner, host, port)
            shown = f"[{host}]" if ":" in host else host
            announce(f"http://{shown}:{runner.addresses[0][1]}/v1")
            await stop.wait()
        finally:
            await runner.cleanup()
            for dispatcher in self._dispatchers.values():
                await dispatcher.close()

    def _application(self) -> web.Application:
        action = "/v1/models/{model}/actions/{id}"
        routes: list[tuple[str, str, Handler]] = [
            *(("POST", f"/v1{at}", partial(self._complete, wire)) for at, wire in FORMATS.items()),
            ("GET", "/v1/models", self._models),
            ("GET", "/v1/models/{model}", self._model),
            ("POST", "/v1/models/{model}/signals", self._signal),
            ("PUT", action, self._hold),
            ("GET", action, self._step),
            ("POST", action + "/{step:approve|deny|complete}", self._step),
            ("*", "/apps/{model}/{path:.*}", self._pass_on),
            ("*", "/{path:.*}", self._elsewhere),
        ]
        application = web.Application(client_max_size=MAX_REQUEST_BYTES)
        application.add_routes(
            web.route(verb, path, self._guarded(to)) for verb, path, to in routes
        )
        return application

    def _guarded(self, handler: Handler) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            if refusal := self._access.refusal(request.headers):
                return _failure(*refusal)
            try:
                return await handler(request)
            except web.HTTPRequestEntityTooLarge:
                return _failure(413, f"The request is over {MAX_REQUEST_BYTES >> 20} MB.")
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                return _failure(400, f"The request is not valid: {error}.")
            except RefusedPart as error:
                return failure_response(Failure(400, str(error), "unsupported_value", error.part))
            except NoworseError as error:
                return _failure(_STATUSES.get(type(error), 503), str(error))

        return handle

    async def _complete(self, wire: WireFormat, request: web.Request) -> web.StreamResponse:
        asked = wire.read(await request.read())
        dispatcher, responder = self._dispatcher(asked.model), Responder(request, wire, asked)
        routing = msgspec.convert(asked.body, _Routing)
        if dispatcher.task.routes_requests:
            remedy = f"Give it the base URL /apps/{dispatcher.name}, and keep its own model's id."
            raise InputError(f"`{dispatcher.name}` is {dispatcher.task.description}.", remedy)
        given = {k: v for k, v in asked.body.items() if k not in _Routing.__struct_fields__}

        async def hear(live_model: LiveModel, text: str) -> None:
            await responder.hear(live_model.model_id, text, {SIDE_HEADER: live_model.side})

        user = routing.user or routing.safety_identifier
        try:
            live_request = dispatcher.task.live_request(given, routing.forbid)
            answer = await dispatcher.answer(live_request, user, hear if asked.stream else None)
        except RefusedPart as refused:
            raise asked.in_own_words(refused) from None
        except Unanswered as error:
            return await responder.fail(as_failure(error))
        return await responder.finish(_completion(answer), {SIDE_HEADER: answer.side})

    async def _pass_on(self, request: web.Request) -> web.StreamResponse:
        name = request.match_info["model"]
        dispatcher = self._dispatchers.get(name)
        if not (dispatcher and dispatcher.task.routes_requests):
            raise _UnknownModel(f"No app is served as `{name[:80]}`.")
        return await pass_on(dispatcher, request)

    async def _models(self, request: web.Request) -> web.Response:
        return json_response({"object": "list", "data": list(map(_described, self._dispatchers))})

    async def _model(self, request: web.Request) -> web.Response:
        return json_response(_described(self._dispatcher(request.match_info["model"]).name))

    async def _signal(self, request: web.Request) -> web.Response:
        told = msgspec.json.decode(await request.read(), type=_Signal)
        dispatcher = self._dispatcher(request.match_info["model"])
        await dispatcher.report(signal_name(told.signal), told.user)
        return json_response({}, 202)

    async def _hold(self, request: web.Request) -> web.Response:
        held = msgspec.json.decode(await request.read(), type=_Held)
        hold = self._dispatcher(request.match_info["model"]).actions.hold
        return json_response(
            await asyncio.to_thread(hold, request.match_info["id"], held.tool, held.arguments)
        )

    async def _step(self, request: web.Request) -> web.Response:
        actions = self._dispatcher(request.match_info["model"]).actions
        step = getattr(actions, request.match_info.get("step", "get"))
        if action := await asyncio.to_thread(step, request.match_info["id"]):
            return json_response(action)
        return _failure(409, "The action was completed before. Do not carry it out again.")

    async def _elsewhere(self, request: web.Request) -> web.Response:
        paths = " or ".join(f"/v1{path}" for path in FORMATS)
        return _failure(404, f"Nothing is served here. Send a POST to {paths}.")

    def _dispatcher(self, model: str) -> Dispatcher:
        if model not in self._dispatchers:
            remedy = f"`model` is a migration's name. {suggest(model[:80], self._dispatchers)}"
            raise _UnknownModel(f"No chat workflow is served as `{model[:80]}`.", remedy)
        return self._dispatchers[model]


def _quotes_no_request(record: logging.LogRecord) -> bool:
    """aiohttp would log the line that it could not read, which may hold the token."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


async def _listen(runner: web.AppRunner, host: str, port: int) -> None:
    try:
        await web.TCPSite(runner, host, port, backlog=1024).start()
    except OSError as error:
        problem = f"Cannot listen on {host}, port {port}: {error.strerror}."
        raise InputError(problem, "Choose another --port or --host.") from None


def _require_no_loop(dispatcher: Dispatcher) -> None:
    """The app and the gateway may read one `.env`."""
    endpoint = dispatcher.watcher.view.live_models.incumbent.target.bundle.endpoint
    if f"/apps/{dispatcher.name}/" in f"{endpoint}/":
        remedy = "Set that base URL for the app alone, and the vendor's own for `noworse serve`."
        raise InputError(f"The gateway would call itself, at {endpoint}.", remedy)


def _described(name: str) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": "noworse"}


def _completion(answer: Answer) -> Completion:
    return Completion(
        model=answer.model,
        text="" if answer.refusal else answer.text,
        refusal=answer.refusal or "",
        calls=answer.calls,
        outcome=answer.outcome,
        usage=answer.usage,
    )


def _failure(status: int, message: str) -> web.Response:
    return failure_response(Failure(status, message))


@lru_cache(maxsize=64)
def _names_loopback(host_header: str) -> bool:
    try:
        return _is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
