"""The HTTP face of the router."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import msgspec
from aiohttp import web
from msgspec import Struct

from noworse.core.errors import InputError, NoworseError, suggest
from noworse.harness.live.access import Access
from noworse.harness.live.actions import ActionConflict, UnknownAction
from noworse.harness.live.answers import Unanswered
from noworse.harness.live.completions import Stream, read_request, whole
from noworse.harness.live.dispatch import Dispatcher
from noworse.harness.live.questions import ChatQuestion, signal_name
from noworse.harness.providers.wire import Json

MAX_REQUEST_BYTES = 32 << 20

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class _UnknownModel(InputError):
    pass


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


class Server:
    def __init__(self, dispatchers: Sequence[Dispatcher], access: Access) -> None:
        self._dispatchers = {each.name: each for each in dispatchers}
        self._access = access

    async def run(self, host: str, port: int, announce: Callable[[str], None]) -> None:
        """Until SIGINT or SIGTERM. Requests in flight then finish."""
        runner = web.AppRunner(self._application(), access_log=None, handler_cancellation=True)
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
            ("POST", "/v1/chat/completions", self._complete),
            ("GET", "/v1/models", self._models),
            ("GET", "/v1/models/{model}", self._model),
            ("POST", "/v1/models/{model}/signals", self._signal),
            ("PUT", action, self._hold),
            ("GET", action, self._step),
            ("POST", action + "/{step:approve|deny|complete}", self._step),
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
            except NoworseError as error:
                status = error.status if isinstance(error, Unanswered) else 503
                return _failure(_STATUSES.get(type(error), status), str(error))

        return handle

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        asked = read_request(await request.read())
        dispatcher, user = self._dispatcher(asked.model), asked.user or asked.safety_identifier
        question = ChatQuestion(dispatcher.lineup, asked.messages, asked.forbid)
        if not asked.stream:
            return whole(await dispatcher.answer(question, user))
        stream = Stream(request, asked)
        try:
            return await stream.finish(await dispatcher.answer(question, user, stream.hear))
        except Unanswered as error:
            if stream.response is None:
                raise
            return await stream.fail(_error(error.status, str(error)))

    async def _models(self, request: web.Request) -> web.Response:
        return _json({"object": "list", "data": list(map(_described, self._dispatchers))})

    async def _model(self, request: web.Request) -> web.Response:
        return _json(_described(self._dispatcher(request.match_info["model"]).name))

    async def _signal(self, request: web.Request) -> web.Response:
        told = msgspec.json.decode(await request.read(), type=_Signal)
        dispatcher = self._dispatcher(request.match_info["model"])
        await dispatcher.report(signal_name(told.signal), told.user)
        return _json({}, 202)

    async def _hold(self, request: web.Request) -> web.Response:
        held = msgspec.json.decode(await request.read(), type=_Held)
        hold = self._dispatcher(request.match_info["model"]).actions.hold
        return _json(
            await asyncio.to_thread(hold, request.match_info["id"], held.tool, held.arguments)
        )

    async def _step(self, request: web.Request) -> web.Response:
        actions = self._dispatcher(request.match_info["model"]).actions
        step = getattr(actions, request.match_info.get("step", "get"))
        if action := await asyncio.to_thread(step, request.match_info["id"]):
            return _json(action)
        return _failure(409, "The action was completed before. Do not carry it out again.")

    async def _elsewhere(self, request: web.Request) -> web.Response:
        return _failure(404, "Nothing is served here. Send a POST to /v1/chat/completions.")

    def _dispatcher(self, model: str) -> Dispatcher:
        if model not in self._dispatchers:
            remedy = f"`model` is a migration's name. {suggest(model[:80], self._dispatchers)}"
            raise _UnknownModel(f"No chat workflow is served as `{model[:80]}`.", remedy)
        return self._dispatchers[model]


async def _listen(runner: web.AppRunner, host: str, port: int) -> None:
    try:
        await web.TCPSite(runner, host, port, backlog=1024).start()
    except OSError as error:
        problem = f"Cannot listen on {host}, port {port}: {error.strerror}."
        raise InputError(problem, "Choose another --port or --host.") from None


def _described(name: str) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": "noworse"}


def _json(document: object, status: int = 200) -> web.Response:
    body = msgspec.json.encode(document)
    return web.Response(status=status, body=body, content_type="application/json")


def _failure(status: int, message: str) -> web.Response:
    return _json(_error(status, message), status)


def _error(status: int, message: str) -> Json:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}
