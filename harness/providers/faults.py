"""What a provider's error means: wait and retry, skip this case, or stop and tell the user."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

import msgspec

from noworse.core.trials import Outcome, Usage

LONGEST_WAIT = 120.0
"""Seconds. A provider that asks for more is out of quota, as far as one run can tell."""


class Kind(Enum):
    THROTTLED = auto()
    SERVER = auto()
    UNREACHABLE = auto()
    TIMEOUT = auto()
    REJECTED = auto()
    """Not worth a retry, though another case may fare better."""
    FATAL = auto()
    """No call with this bundle can succeed."""
    FILTERED = auto()
    TOO_LONG = auto()
    BAD_CALL = auto()
    """The provider would not pass on the tool call that the model wrote."""
    BAD_OUTPUT = auto()
    CUT_OFF = auto()


MODEL_FAILURES = {
    Kind.FILTERED: Outcome.REFUSAL,
    Kind.TOO_LONG: Outcome.TOO_LONG,
    Kind.BAD_CALL: Outcome.UNPARSEABLE,
    Kind.BAD_OUTPUT: Outcome.UNPARSEABLE,
    Kind.CUT_OFF: Outcome.TRUNCATED,
}
RETRIED = frozenset({Kind.THROTTLED, Kind.SERVER, Kind.UNREACHABLE, Kind.TIMEOUT})

_LATER = "Run again later; finished calls are kept."
_REMEDIES = {
    Kind.THROTTLED: "Set `rpm` under `models:`, or lower `concurrency`, and run again.",
    Kind.SERVER: _LATER,
    Kind.UNREACHABLE: "Check the base URL, and that the server is running.",
    Kind.TIMEOUT: "Check the server, or raise `timeout`.",
    Kind.REJECTED: "Check the client's options against the provider's message.",
}
_KEY = "Check the API key, and that it may use this model."
_QUOTA = f"Add credit or raise the quota. {_LATER}"
_ROLE = (
    "The prompt's shape does not suit this model. Give the candidate its own `prompt`, or set "
    "the client's `allowed_roles`, `default_role` or `remap_roles`."
)

_TIER = "The request is larger than the account or its gateway allows. Raise that limit."
_PASSING = (408, 409, 424, 425, 498, 499)
"""Besides 5xx. Bedrock gives 424 for its own faults too, and Groq 498 for a lack of capacity."""


def _sign(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


# Google words a per-minute limit as "exceeded your current quota" too, so that alone is no sign.
_NO_CREDIT = _sign(r"insufficient_quota|credit.balance|billing_(hard_limit|not_active)|perday")
_LONG_LIMIT = _sign(r"per.day|daily|\b[rt]pd\b|(spend|usage).limit|budget.(has been )?exceeded")
_SHORT_LIMIT = _sign(r"per.?(min|sec)|\b[rt]pm\b|concurren")
_TOO_LARGE = _sign(r"request too large")
_BAD_KEY = _sign(r"api.?key")
_FILTERED = _sign(
    r"content.?(filter|policy|management policy)|ResponsibleAIPolicyViolation|invalid_prompt|"
    r"input was flagged|model.?armor|data.?inspection.?failed|content exists risk"
)
_OUTPUT_FILTERED = _sign(r"output (data )?(was )?(blocked|may contain)")
_OF_THE_OUTPUT = {
    Kind.BAD_CALL: _sign(
        r"tool_use_failed|tool call validation failed|failed to call a function|"  # Groq
        r"invalid sequence as part of ToolUse|"  # Bedrock
        r"error parsing tool call|failed to parse tool call|"  # Ollama, llama.cpp
        r"invalid[ _]tool[ _]generation|"  # Cohere
        r"malformed_function_call"  # Google, behind a gateway
    ),
    Kind.BAD_OUTPUT: _sign(
        r"json_validate_failed|output_parse_failed|failed_generation|"  # Groq, Cerebras
        r"generated JSON does not match|failed to generate JSON|"
        r"model produced invalid content|"  # OpenAI, Azure
        r"model produced output that does not match|failed to parse input at pos|"  # llama.cpp
        r"unexpected tokens remaining in message header|"  # vLLM
        r"no[ _]valid[ _]response[ _]generated|no tool calls or response was generated"  # Cohere
    ),
    Kind.CUT_OFF: _sign(r"model output limit was reached"),
}
"""Errors about what the model wrote. Vendors send them with any status, 500 included."""
_TOO_LONG = _sign(
    r"context_length_exceeded|(maximum|model's) context (length|limit)|exceed context limit|"
    r"(prompt|input)( is)? too long|exceeds the (available context|maximum number of tokens)|"
    r"input tokens exceed|maximum (input|prompt) length|current length is \d+ while limit|"
    r"ContextWindowExceeded"
)
_CAP_TOO_HIGH = _sign(r"(max_(?:completion_)?tokens)\W? is too large")
_SHAPE = _sign(r"\broles?\b|prefill|(system|assistant|developer) (message|instruction|turn)")
_UNSUPPORTED = _sign(
    r"unsupported|not support|unrecognized|unknown (name|parameter|field)|not permitted|deprecated"
)
_A_PARAMETER = _sign(r"param|argument|temperature|top_?[pk]|max_\w*tokens|penalty|\b(stop|seed)\b")
_OF_THE_CASE = ("messages", "input", "contents", "prompt", "image", "url", "file")


class Fault(Exception):
    """One attempt that gave no reply."""

    def __init__(
        self, kind: Kind, message: str, status: int = 0, remedy: str = "", wait: float = 0.0
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.status = status
        self.remedy = remedy or _REMEDIES.get(kind, _LATER)
        self.wait = wait
        self.usage: Usage | None = None
        """What was billed all the same."""
        self.written: str | None = None
        """What the provider shows of the model's output. None if the model never began."""
        self.request = b""
        self.code: str | None = None
        """The provider's own name for the error. `param` is the part that it blames."""
        self.param: str | None = None
        self.headers: Mapping[str, str] = {}
        self.body: bytes | None = None
        """Of an HTTP error, as it came. It may quote a key."""


def classify(status: int, headers: Mapping[str, str], body: str) -> Fault:
    """The fault that an HTTP error stands for. `headers` is looked up in lower case."""
    error = _error_object(body)
    said = " ".join(str(error.get("message") or body).split())
    # The rest of the body may quote the request, and a case's words are no sign of anything.
    signs = " ".join([said, *(str(error.get(key, "")) for key in ("code", "type", "innererror"))])
    signs += _upstream(error)
    failure = None if status == 429 else _bad_output(error, signs)
    wait = _wait(headers, body)
    kind, remedy = _meaning(status, body if status == 429 else signs, error.get("param"))
    if failure:
        kind, remedy = failure, ""
    elif wait > LONGEST_WAIT and kind in RETRIED:
        kind, said = Kind.FATAL, f"{said} (it asks to wait {wait:.0f} s)"
    fault = Fault(kind, f"HTTP {status}: {said}", status, remedy, wait)
    fault.written = str(error.get("failed_generation") or "") if failure else None
    fault.code, fault.param = _label(error.get("code")), _label(error.get("param"))
    return fault


def _label(value: object) -> str | None:
    return value if isinstance(value, str) and re.fullmatch(r"[\w.\[\]-]{1,100}", value) else None


def without_error(document: Any) -> Any:
    """`document`, unless it holds an error that came after the headers had said 200."""
    if not (isinstance(document, dict) and (error := _error_in(document))):
        return document
    body = msgspec.json.encode({"error": error}).decode()
    codes = map(error.get, ("code", "status_code")) if isinstance(error, dict) else ()
    status = next((code for code in codes if isinstance(code, int) and 400 <= code < 600), None)
    fault = classify(status or 400, {}, body)
    # With no status of its own, it is the server's fault unless its words say otherwise.
    if not status and fault.kind not in MODEL_FAILURES:
        fault = classify(500, {}, body)
    if fault.kind is Kind.FILTERED:
        fault.written = ""
    raise fault


def _error_in(document: dict[str, Any]) -> Any:
    if error := document.get("error"):
        return error
    if document.get("type") == "error":
        return document
    choices = document.get("choices")
    inner = choices[0] if choices and isinstance(choices, list) else document.get("response")
    return inner.get("error") if isinstance(inner, dict) else None


def _upstream(error: dict[str, Any]) -> str:
    """OpenRouter says only "Provider returned error", and wraps the provider's own."""
    match error.get("metadata"):
        case {"raw": str(raw)}:
            inner = _error_object(raw)
            return f" {inner.get('message')} {inner.get('code')}" if inner else f" {raw[:300]}"
    return ""


def _bad_output(error: dict[str, Any], signs: str) -> Kind | None:
    if _OUTPUT_FILTERED.search(signs):
        return Kind.FILTERED
    unnamed = Kind.BAD_OUTPUT if "failed_generation" in error else None
    return next((kind for kind, sign in _OF_THE_OUTPUT.items() if sign.search(signs)), unnamed)


def _meaning(status: int, signs: str, parameter: object) -> tuple[Kind, str]:
    if status in _PASSING or status >= 500:
        return Kind.SERVER, ""
    if status in (413, 429) and _TOO_LARGE.search(signs):
        return Kind.REJECTED, _TIER
    spent = _LONG_LIMIT.search(signs) and not _SHORT_LIMIT.search(signs)
    if status == 402 or spent or _NO_CREDIT.search(signs):
        return Kind.FATAL, _QUOTA
    if status == 429:
        return Kind.THROTTLED, ""
    if cap := _CAP_TOO_HIGH.search(signs):
        return Kind.REJECTED, f"Lower the parameter `{cap[1]}`."
    if _TOO_LONG.search(signs):
        return Kind.TOO_LONG, ""
    if _FILTERED.search(signs):
        return Kind.FILTERED, ""
    return _bad_request(status, signs, parameter)


def _bad_request(status: int, signs: str, parameter: object) -> tuple[Kind, str]:
    """Fatal only where no case can be the cause. A firewall's 403 or a history's roles may be."""
    if status == 401 or _BAD_KEY.search(signs):
        return Kind.FATAL, _KEY
    if status < 400 or status in (404, 405, 410):
        return Kind.FATAL, "Check the base URL and the model's id; the model may be retired."
    if status in (403, 413):
        return Kind.REJECTED, _KEY if status == 403 else _TIER
    if _SHAPE.search(signs):
        return Kind.REJECTED, _ROLE
    worded = _UNSUPPORTED.search(signs) and _A_PARAMETER.search(signs)
    if (parameter or worded) and not str(parameter).startswith(_OF_THE_CASE):
        removal = f"`params: {{{parameter or 'NAME'}: null}}`"
        return Kind.FATAL, f"Remove the parameter from the client, or give it {removal}."
    return Kind.REJECTED, ""


def _error_object(body: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        match msgspec.json.decode(body):
            case {"error": dict(error)} | [{"error": dict(error)}]:
                return error
            case {"failed_generation": _} as error:
                return dict(error)
            case {"detail": [{"msg": message, "loc": [*_, field]}, *_]}:
                return {"message": f"{field}: {message}"}
            case {"message": str(message), "param": parameter}:
                return {"message": message, "param": parameter}
            case {"error": str(message)} | {"message": str(message)} | {"detail": str(message)}:
                return {"message": message}
    return {}


def _wait(headers: Mapping[str, str], body: str) -> float:
    """Seconds that the provider asks for: in milliseconds, seconds, a date, or Google's body."""
    asked = headers.get("retry-after", "")
    with suppress(ValueError):
        return float(headers.get("retry-after-ms", "")) / 1000
    with suppress(ValueError):
        return float(asked)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(asked).timestamp() - time.time()
    delay = re.search(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"', body)
    return float(delay[1]) if delay else 0.0
