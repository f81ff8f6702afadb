"""A request in OpenAI's form, as litellm would send it to another provider.

litellm only translates. Its request is caught before it leaves, and is then sent, timed, retried
and read like any other, so none of litellm's retries, estimates or time can reach a verdict.
"""

import logging
import os
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import cache
from threading import Lock
from typing import Any, NamedTuple

from noworse.harness.providers.faults import Fault, Kind
from noworse.harness.providers.wire import Json

_OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    # In any other mode it reads a `.env` of its own choosing.
    "LITELLM_MODE": "PRODUCTION",
}
_OUR_HEADERS = ("host", "content-length", "connection", "accept-encoding", "user-agent")
_CONVERSATION = ("model", "messages", "tools", "stream")
_MAY_EQUAL_DEFAULT = ("max_tokens", "max_completion_tokens", "tool_choice", "parallel_tool_calls")
_loading = Lock()


class HttpRequest(NamedTuple):
    url: str
    headers: Mapping[str, str]
    body: bytes


class _Caught(BaseException):
    """No `Exception`, so that it passes litellm's handlers, logs and retries."""


class Translator:
    """For one bundle. `translate` blocks: call it in a thread."""

    def __init__(self, model: str, connection: Mapping[str, str]) -> None:
        self._settings = {**connection, "model": model}
        self._vetted = False

    def translate(self, body: Json) -> HttpRequest:
        """Raises `Fault` for a request that the provider's format cannot hold."""
        if not self._vetted:
            self._vet({**body, "messages": [{"role": "user", "content": "Hello"}]})
            self._vetted = True
        return self._request(body, Kind.REJECTED)

    def _vet(self, probe: Json) -> None:
        """A parameter that leaves no trace in the request was dropped without a word."""
        whole = self._request(probe, Kind.FATAL)
        for name in sorted(probe.keys() - {*_CONVERSATION, *_MAY_EQUAL_DEFAULT}):
            without = {key: value for key, value in probe.items() if key != name}
            if self._request(without, Kind.FATAL).body == whole.body:
                problem = f"Its provider's format has no place for the parameter `{name}`"
                raise Fault(Kind.FATAL, problem, remedy=f"Give it `params: {{{name}: null}}`.")

    def _request(self, body: Json, kind: Kind) -> HttpRequest:
        with _loading:
            completion = _completion()
        try:
            # It edits what it is given, and starts some streams only when they are read.
            next(iter(completion(**deepcopy(body) | self._settings)))
        except _Caught as caught:
            request: HttpRequest = caught.args[0]
            return request
        except Exception as error:
            problem = str(error).partition("\n")[0].partition(" To drop")[0]
            remedy = "Check its credentials, and remove a parameter with `params: {NAME: null}`."
            raise Fault(kind, problem, remedy=remedy) from None
        raise AssertionError("litellm answered without a request")


@cache
def _completion() -> Callable[..., Any]:
    os.environ.update(_OFFLINE)
    logging.getLogger("LiteLLM").disabled = True
    import httpx
    import litellm
    from litellm.llms.custom_httpx.http_handler import HTTPHandler

    def catch(request: httpx.Request) -> httpx.Response:
        headers = {key: value for key, value in request.headers.items() if key not in _OUR_HEADERS}
        raise _Caught(HttpRequest(str(request.url), headers, request.content))

    litellm.suppress_debug_info = True
    client = HTTPHandler(client=httpx.Client(transport=httpx.MockTransport(catch)))
    return lambda **request: litellm.completion(**request, client=client, drop_params=False)
