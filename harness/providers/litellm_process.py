"""The process in which litellm translates requests. It is run by its path, and sends none.

Each line that it reads holds the arguments of `litellm.completion`. Each line that it writes holds
the HTTP request that litellm would have sent, or an `error`.
"""

import json
import os
import sys
from functools import cache
from typing import Any

import httpx
import litellm
from litellm.llms.custom_httpx.http_handler import HTTPHandler

_TRANSPORT_HEADERS = ("host", "content-length", "connection", "accept-encoding", "user-agent")
_ABILITIES = {"supports_system_messages": True, "supports_response_schema": True}


class _Caught(BaseException):
    """No `Exception`, so that it passes litellm's handlers, logs and retries."""


def _catch(request: httpx.Request) -> httpx.Response:
    headers = {k: v for k, v in request.headers.items() if k not in _TRANSPORT_HEADERS}
    body = request.content.decode()
    if request.url.path.endswith("/v1/messages") and '"output_format"' in body:
        body = json.dumps(_with_output_config(json.loads(body)))
    raise _Caught({"url": str(request.url), "headers": headers, "body": body})


def _with_output_config(body: dict[str, Any]) -> dict[str, Any]:
    """litellm still writes a schema as `output_format`, which Anthropic has deprecated."""
    if schema := body.pop("output_format", None):
        body["output_config"] = {**body.get("output_config", {}), "format": schema}
    return body


@cache
def _leave_to_provider(name: str) -> None:
    """litellm rewrites or refuses a request by its table, which lags behind new models."""
    provider, _, model = name.partition("/")
    # It may read any of a model's rows, whichever provider is asked.
    for key in (name, model, f"gemini/{model}", f"vertex_ai/{model}"):
        litellm.model_cost.get(key, {})["supports_sampling_params"] = True
    if provider in ("gemini", "vertex_ai") and not litellm.model_cost.keys() & {name, model}:
        litellm.register_model({name: {"litellm_provider": provider, **_ABILITIES}})


def _translate(arguments: dict[str, Any], client: HTTPHandler) -> Any:
    try:
        _leave_to_provider(arguments["model"])
        # Some streams start only when they are read.
        next(iter(litellm.completion(**arguments | {"client": client, "drop_params": False})))
    except _Caught as caught:
        return caught.args[0]
    except Exception as error:
        return {"error": str(error).partition("\n")[0].partition(" To drop")[0]}
    return {"error": "litellm answered without a request"}


def main() -> None:
    # The session is for routes on which litellm uses OpenAI's SDK, and ignores `client`.
    litellm.client_session = httpx.Client(transport=httpx.MockTransport(_catch))
    client = HTTPHandler(client=litellm.client_session)
    # litellm prints advice of its own, which must not get in among the answers.
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        for line in sys.stdin.buffer:
            print(json.dumps(_translate(json.loads(line), client)), file=answers, flush=True)


if __name__ == "__main__":
    main()
