"""One BAML function on one client, run in process with no generated code."""

import math
import re
from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from baml_py import AbortController, Audio, Collector, Image, Pdf, Video
from baml_py.baml_py import LLMCall, LLMStreamCall
from msgspec import Struct
from pydantic import BaseModel

from noworse.baml.clients import DEFAULT_KEYS, resolve
from noworse.baml.compiler import compile_files, explain
from noworse.baml.project import Project
from noworse.baml.replies import Rejected, reply_text
from noworse.baml.reply_limits import exceeded_limit, garbage
from noworse.baml.value_types import MEDIA, form_of, is_optional
from noworse.core.errors import InputError
from noworse.core.shapes import ClassDef, ListOf, MapOf, Scalar, Shape, Signature
from noworse.core.thinking import has_mark, without_thinking

# Read by the providers that find their own credentials.
_AMBIENT = ("AWS_", "GOOGLE_", "GCLOUD_")

_MEDIA_TYPES: dict[str, Any] = {"image": Image, "audio": Audio, "pdf": Pdf, "video": Video}


class Unparseable(Exception):
    """The reply is not a value of the function's result type."""


class PastLimit(Unparseable):
    """The reply was not parsed at all, so nothing is known of it."""


class Request(Struct, frozen=True, gc=False):
    url: str
    headers: dict[str, str]
    body: bytes

    def __repr__(self) -> str:
        # The headers, and for some providers the URL, hold the API key.
        return f"Request({len(self.body)} bytes)"


class Exchange(Struct, frozen=True, kw_only=True):
    """One HTTP request that BAML made."""

    client: str
    provider: str
    status: int
    """0 when no reply came."""
    ms: float
    headers: dict[str, str] = {}
    body: bytes = b""
    text: str | None = None
    """The model's reply, on the attempt whose answer BAML used."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    error: str | None = None
    failure: str | None = None
    """What the function raised in the end, if anything."""


class _PlainData:
    """Stands for every generated class, so that a result arrives as dicts and lists."""

    def __class_getitem__(cls, parameters: object) -> type:
        return cls

    @staticmethod
    def model_validate(fields: Any) -> Any:
        return fields


class _Generated(ModuleType):
    """Stands for a generated module, with one type under every name."""

    def __init__(self, stand_in: type) -> None:
        super().__init__("generated")
        self._stand_in = stand_in

    def __getattr__(self, name: str) -> type:
        return self._stand_in


_CLASSES = _Generated(_PlainData)
# If it finds no type for an enum, BAML drops the results of the enum's checks.
_ENUMS = _Generated(str)


class Runtime:
    def __init__(self, project: Project, function: str, client: str, env: Mapping[str, str]):
        project = project.with_function_client(function, client)
        self._function = project.function(function)
        self._client = project.client(client)
        self._structured = self._function.signature.result != Scalar("string")
        self._env = _needed(project, env)
        self._handling = resolve(self._client.handling, self._env)
        self._baml = compile_files(project.folder, project.files_for(function))
        self._context = self._baml.create_context_manager()

    def request(self, args: Mapping[str, Any]) -> Request:
        """What production sends for these arguments. For a fallback client, its first attempt."""
        name, signature = self._function.name, self._function.signature
        try:
            given = arguments(signature, args)
            built = self._baml.build_request_sync(
                name, given, self._context, None, None, self._env, False
            )
        except BaseException as error:
            raise self._cannot_call(error) from None
        return Request(built.url, built.headers, built.body.text().encode())

    def reply_text(self, body: bytes) -> str:
        """The text that BAML's own client would take from this HTTP reply."""
        try:
            return reply_text(body, self._client.provider, self._handling)
        except Rejected as error:
            raise Unparseable(f"BAML's client rejects the reply. {error}.") from None

    def parse(self, text: str) -> Any:
        """The result as plain data. A value with a `@check` is `{"value", "checks"}`."""
        if limit := exceeded_limit(text, self._structured):
            if why := garbage(text, self._function.signature, self._structured):
                raise Unparseable(f"The reply is no answer. {why}")
            raise PastLimit(f"The reply is past noworse's own limit of {limit}.")
        value = self._parsed(text)
        # JSON has no such number, so the store would give back another answer than was judged.
        if not _is_finite(value):
            raise Unparseable("The reply holds a number that is NaN or infinite.")
        return value

    def comes_from_thinking(self, text: str, value: Any) -> bool:
        """BAML knows nothing of thinking, and takes a draft there as readily as the answer."""
        # A result that holds the marks is text, which is scored with and without its thinking.
        if not has_mark(text) or has_mark(repr(value)):
            return False
        try:
            return bool(self.parse(without_thinking(text)) != value)
        except Unparseable:
            return True

    def _parsed(self, text: str) -> Any:
        try:
            return self._baml.parse_llm_response(
                self._function.name,
                text,
                _ENUMS,
                _CLASSES,
                _CLASSES,
                False,
                self._context,
                None,
                None,
                self._env,
            )
        except BaseException as error:
            raise Unparseable(explain(error)) from None

    async def call(self, args: Mapping[str, Any], timeout: float) -> list[Exchange]:
        """Let BAML make the call, with its retries and fallbacks. Never an empty list."""
        collector = Collector()
        failure = await self._call(args, collector, AbortController(round(timeout * 1000)))
        log = collector.last
        calls = sorted(log.calls if log else [], key=_order)
        text = log.raw_llm_response if log else None
        exchanges = [_exchange(call, text, failure) for call in calls]
        name, provider = self._client.name, self._client.provider
        return exchanges or [
            Exchange(client=name, provider=provider, status=0, ms=0, error=failure)
        ]

    async def _call(
        self, args: Mapping[str, Any], collector: Collector, abort: AbortController
    ) -> str | None:
        name, signature = self._function.name, self._function.signature
        try:
            given = arguments(signature, args)
            context = self._baml.create_context_manager()
            result = await self._baml.call_function(
                name, given, context, None, None, [collector], self._env, {}, abort
            )
            result.cast_to(_ENUMS, _CLASSES, _CLASSES, False, self._baml)
        except BaseException as error:
            return explain(error)
        return None

    def _cannot_call(self, error: BaseException) -> InputError:
        # A rendering error goes on to list every variable, with the case's text.
        reason = explain(error).partition("\n---")[0]
        return InputError(
            f"BAML cannot build a request for `{self._function.name}`: {reason}.",
            "Check the case's input against the function's parameters and prompt.",
            self._function.where,
        )


def _is_finite(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_finite, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float) or math.isfinite(value)


def _needed(project: Project, env: Mapping[str, str]) -> dict[str, str]:
    """BAML copies its environment on every call, and BOUNDARY_* would make it upload traces."""
    named = {name for text in project.files.values() for name in re.findall(r"env\.([\w-]+)", text)}
    named.update(DEFAULT_KEYS.values())
    return {
        name: value
        for name, value in env.items()
        if (name in named or name.startswith(_AMBIENT)) and not name.startswith("BOUNDARY_")
    }


def _order(call: LLMCall | LLMStreamCall) -> tuple[int, bool]:
    return call.timing.start_time_utc_ms, call.selected


def _exchange(call: LLMCall | LLMStreamCall, text: str | None, failure: str | None) -> Exchange:
    response, usage = call.http_response, call.usage
    answered = response is not None and 200 <= response.status < 300
    return Exchange(
        client=call.client_name,
        provider=call.provider,
        status=response.status if response else 0,
        ms=call.timing.duration_ms or 0,
        headers=response.headers if response else {},
        body=response.body.text().encode() if response else b"",
        text=text if answered and call.selected else None,
        input_tokens=usage.input_tokens if usage else None,
        output_tokens=usage.output_tokens if usage else None,
        error=None if answered else response.body.text() if response else failure or "no reply",
        failure=failure,
    )


class _Instance(BaseModel, extra="allow"):
    """Stands for any generated class. BAML keeps the order of its fields, and shuffles a dict's."""


def arguments(signature: Signature, given: Mapping[str, Any]) -> dict[str, Any]:
    """A case's input as a generated client hands it to BAML: an optional not given is None."""
    return _members(signature, signature.parameters, given)


def _members(
    signature: Signature, shapes: Mapping[str, Shape], given: Mapping[str, Any]
) -> dict[str, Any]:
    return {
        name: _argument(signature, shape, given.get(name))
        for name, shape in shapes.items()
        if name in given or is_optional(signature, shape)
    }


def _argument(signature: Signature, shape: Shape, value: Any) -> Any:
    if not isinstance(value, dict | list):
        return value
    forms = signature.options(shape)
    match forms[0] if len(forms) == 1 else form_of(signature, shape, value):
        case ListOf(item=item) if isinstance(value, list):
            return [_argument(signature, item, each) for each in value]
        case MapOf(value=item) if isinstance(value, dict):
            return {key: _argument(signature, item, each) for key, each in value.items()}
        case ClassDef(fields=fields) if isinstance(value, dict):
            declared = _members(signature, {field.name: field.shape for field in fields}, value)
            extra = {key: each for key, each in value.items() if key not in declared}
            return _Instance.model_validate(declared | extra)
        case Scalar(kind=kind) if kind in MEDIA and isinstance(value, dict):
            return _media(kind, value)
    return value


def _media(kind: str, value: Mapping[str, str]) -> Any:
    maker = _MEDIA_TYPES[kind]
    if "url" in value:
        return maker.from_url(value["url"])
    data = (
        b64encode(Path(value["file"]).read_bytes()).decode() if "file" in value else value["base64"]
    )
    return (
        maker.from_base64(data) if kind == "pdf" else maker.from_base64(value["media_type"], data)
    )
