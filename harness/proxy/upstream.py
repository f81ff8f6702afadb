"""One model behind the proxy: an app's request is fitted to it, sent, and answered in kind.

Without a relay, a reply is read whole before the app gets any of it, so that a retry stays unseen
and a tool call can be kept back.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple, NoReturn

import msgspec
from aiohttp import web
from msgspec import structs

from noworse.core.bundles import Api
from noworse.core.providers import BY_NAME
from noworse.core.trials import Turn
from noworse.harness.providers.abilities import OPENAI_HOSTS
from noworse.harness.providers.adaptations import changes_made
from noworse.harness.providers.client import ModelClient, Request
from noworse.harness.providers.faults import Fault, Kind
from noworse.harness.providers.formats.reply import Json, Reply
from noworse.harness.providers.http import Reader
from noworse.harness.providers.model_rules import Adapted, Change, adapt
from noworse.harness.providers.responses_request import responses_params
from noworse.harness.providers.routes import Route
from noworse.harness.providers.stream import read_stream
from noworse.harness.proxy import gemini
from noworse.harness.proxy.app_request import AppRequest
from noworse.harness.proxy.exchange import Completion, RefusedPart
from noworse.harness.proxy.passing import passed_reply, passed_request, read_other
from noworse.harness.proxy.relay import Relay
from noworse.harness.proxy.server import refusal
from noworse.harness.proxy.translation import WRITERS, Translator

_CONVERSATION = ("model", "messages", "input", "instructions", "system", "tools", "stream")
_NOT_PARAMETERS = frozenset((*_CONVERSATION, "stream_options", "contents"))
_OF_ONE_VENDOR = ("thinking", "safety_settings", "context_management", "inference_geo")
_NOT_IN_MESSAGES = frozenset(("reasoning_effort", "response_format", "stop", "parallel_tool_calls"))
_JSON = "application/json"
_ANY_JSON = {"type": "json_object"}
_FORMATS = {
    "chat": "OpenAI's chat format",
    "responses": "OpenAI's Responses format",
    "anthropic": "Anthropic's format",
    "gemini": "Gemini's format",
}


class Fitting(NamedTuple):
    """How to fit a request to a model that it was not written for."""

    params: Mapping[str, Any] = {}
    """The user's own, which are never altered."""
    api: Api | None = None
    beside_incumbent: bool = False
    """Whether the same server has it, and so the same endpoints."""


class Forwarded(NamedTuple):
    turn: Turn
    response: web.Response
    """Without what a relay has sent ahead."""
    changes: tuple[str, ...] = ()
    """What the model was sent that the app did not send, a sentence for each."""


class Upstream:
    """Without a `fitting`, the parameters stay as the app sent them."""

    def __init__(self, route: Route, fitting: Fitting | None = None) -> None:
        self.route = route
        self._fitting = fitting
        self._translator = Translator()
        cloud = route.provider in ("bedrock", "vertex_ai")
        self._dialect = "" if cloud else BY_NAME[route.provider].wire

    async def send(
        self, asked: AppRequest, client: ModelClient, label: str | None, relay: Relay | None = None
    ) -> Forwarded:
        """`label` names the model in the attempts. No fault of a provider's is raised."""
        try:
            if (fitted := self._in_own_format(asked)) is None:
                return await self._translated(asked, client, label, relay)
            request = passed_request(asked, fitted[0], self.route, client.local_url)
        except RefusedPart as part:
            fault = Fault(Kind.REJECTED, f"The app's request: {part.problem}", 400, part.remedy)
            return _failed(await client.turn(partial(_fail, fault), label))
        except Fault as fault:
            return _failed(await client.turn(partial(_fail, fault), label))
        if relay:
            turn = await client.turn(partial(relay.pass_on, asked, request, client.http), label)
            return _failed(turn) if relay.own is None else Forwarded(turn, relay.own)
        read: Reader = read_stream if asked.is_chat else partial(read_other, asked)
        turn, reply = await _turn(partial(client.http.post, *request, read), client, label)
        if reply is None:
            return _failed(turn, fitted[1])
        body, kind = passed_reply(asked, reply.body), reply.headers.get("content-type", _JSON)
        return Forwarded(turn, web.Response(body=body, headers={"content-type": kind}), fitted[1])

    def require_translatable(self, asked: AppRequest) -> None:
        """Raises `RefusedPart` for what this model's format has no place for."""
        if self._in_own_format(asked) is None:
            self._translator.request(asked)

    def _in_own_format(self, asked: AppRequest) -> tuple[Json, tuple[str, ...]] | None:
        """The body to send and its changes, or None if the model needs another format."""
        body, fitting = asked.body, self._fitting
        if asked.dialect != self._dialect:
            return None
        if fitting is None or not asked.is_chat:
            return body, ()
        if asked.wire == "gemini":
            return None if fitting.params else self._for_gemini(body)
        if asked.wire == "anthropic" and not _NOT_IN_MESSAGES.isdisjoint(fitting.params):
            return None
        adapted = self._adapted(body, asked)
        if (adapted.api == "responses") != (asked.wire == "responses"):
            return None
        params = responses_params(adapted.params) if adapted.api == "responses" else adapted.params
        changes = changes_made(adapted._replace(needs_responses=""))
        return _conversation(body) | params, tuple(changes)

    def _for_gemini(self, body: Json) -> tuple[Json, tuple[str, ...]]:
        config, names = gemini.camel(body.get("generationConfig")), gemini.PARAMETERS
        params = {names[key]: value for key, value in config.items() if key in names}
        adapted = adapt(self.route.vendor, self.route.model, params)
        kept = {k: v for k, v in config.items() if k not in names or names[k] in adapted.params}
        fitted = body | {"generationConfig": kept} if adapted.changes else body
        return fitted, tuple(changes_made(adapted))

    def _adapted(self, body: Json, asked: AppRequest) -> Adapted:
        route, fitting = self.route, self._fitting or Fitting()
        params = {key: value for key, value in body.items() if key not in _NOT_PARAMETERS}
        foreign = [
            Change(name, params.pop(name), {}, "it belongs to the app's own vendor")
            for name in _OF_ONE_VENDOR
            if name in params and asked.dialect not in ("openai", self._dialect)
        ]
        if params.get("response_format") == {"type": "text"} and self._dialect != "openai":
            del params["response_format"]
        elif params.get("response_format") == _ANY_JSON and self._is_claude():
            why = "it takes a schema, and has no mode for any JSON"
            foreign.append(Change("response_format", params.pop("response_format"), {}, why))
        has_responses = fitting.beside_incumbent or route.vendor in OPENAI_HOSTS
        stays = asked.wire == "responses" and self._dialect == "openai" and has_responses
        adapted = adapt(
            route.vendor,
            route.model,
            params,
            tools=bool(body.get("tools")),
            own=fitting.params,
            api=fitting.api or ("responses" if stays else "chat"),
            keep_api=bool(fitting.api),
        )
        return adapted._replace(changes=(*foreign, *adapted.changes))

    def _is_claude(self) -> bool:
        on_a_cloud = not self._dialect and "claude" in self.route.model
        return self._dialect == "anthropic" or on_a_cloud

    async def _translated(
        self, asked: AppRequest, client: ModelClient, label: str | None, relay: Relay | None
    ) -> Forwarded:
        chat, model = self._translator.request(asked), self.route.model
        adapted = self._adapted(chat.body, asked)
        body = _conversation(chat.body) | adapted.params | {"model": model}
        if not body.get("tools"):
            body = _without_tools(body)
        request = await self.route.request(body, client.local_url, adapted.api)
        changes = (*self._translation_note(asked, adapted), *changes_made(adapted))
        writer = WRITERS[asked.wire](chat)
        post: Request = partial(client.http.post, *request, read_stream)
        if relay:
            post = partial(
                relay.translate, writer if asked.stream else None, model, request, client.http
            )
        turn, reply = await _turn(post, client, label)
        if reply is None:
            return _failed(turn, changes)
        turn = structs.replace(turn, calls=self._translator.calls(reply))
        completion = _completion(model, turn, reply)
        document = self._translator.whole(asked, writer, completion)
        if asked.stream:
            written, kind = (relay or Relay()).ending(writer, completion), "text/event-stream"
        else:
            written, kind = msgspec.json.encode(document), _JSON
        return Forwarded(turn, web.Response(body=written, headers={"content-type": kind}), changes)

    def _translation_note(self, asked: AppRequest, adapted: Adapted) -> list[str]:
        wire = adapted.api if self._dialect == "openai" else self.route.provider
        if wire == asked.wire:
            return []
        target = _FORMATS.get(wire, f"the format of {wire}")
        return [f"The app speaks {_FORMATS[asked.wire]}, which was translated to {target}."]


def _completion(model: str, turn: Turn, reply: Reply) -> Completion:
    return Completion(
        model=model,
        text="" if reply.declined else turn.text,
        refusal=turn.text if reply.declined else "",
        calls=turn.calls,
        outcome=turn.outcome,
        usage=reply.usage,
    )


def _conversation(body: Json) -> Json:
    return {key: value for key, value in body.items() if key in _NOT_PARAMETERS}


def _without_tools(body: Json) -> Json:
    """The Responses API takes these with no tool on offer, and other endpoints do not."""
    return {
        k: v for k, v in body.items() if k not in ("tools", "tool_choice", "parallel_tool_calls")
    }


async def _turn(post: Request, client: ModelClient, label: str | None) -> tuple[Turn, Reply | None]:
    replies = []

    async def attempt() -> Reply:
        replies.append(await post())
        return replies[-1]

    turn = await client.turn(attempt, label)
    return turn, replies[-1] if turn.attempts and turn.attempts[-1].ok else None


def _failed(turn: Turn, changes: tuple[str, ...] = ()) -> Forwarded:
    """The retries are spent, so the status is one at which no SDK tries again."""
    last = turn.attempts[-1] if turn.attempts else None
    return Forwarded(turn, refusal((last and last.error) or "The model is not called."), changes)


async def _fail(fault: Fault) -> NoReturn:
    raise fault
