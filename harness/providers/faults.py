"""What a provider's error means: wait and retry, skip this case, or stop and tell the user."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

import msgspec

from noworse.core.trials import Usage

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
"""Besides 5xx. Bedrock gives 424 for a model's error, and Groq 498 for a lack of capacity."""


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
    r"input was flagged"
)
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
        self.code: str | None = None
        """The provider's own name for the error. `param` is the part that it blames."""
        self.param: str | None = None


def classify(status: int, headers: Mapping[str, str], body: str) -> Fault:
    """The fault that an HTTP error stands for. `headers` is looked up in lower case."""
    error = _error_object(body)
    said = " ".join(str(error.get("message") or body).split())
    # The rest of the body may quote the request, and a case's words are no sign of anything.
    signs = " ".join([said, *(str(error.get(key, "")) for key in ("code", "type", "innererror"))])
    wait = _wait(headers, body)
    kind, remedy = _meaning(status, body if status == 429 else signs, error.get("param"))
    if wait > LONGEST_WAIT and kind in RETRIED:
        kind, said = Kind.FATAL, f"{said} (it asks to wait {wait:.0f} s)"
    fault = Fault(kind, f"HTTP {status}: {said}", status, remedy, wait)
    fault.code, fault.param = _label(error.get("code")), _label(error.get("param"))
    return fault


def _label(value: object) -> str | None:
    return value if isinstance(value, str) and re.fullmatch(r"[\w.\[\]-]{1,100}", value) else None


def without_error(document: Any) -> Any:
    """`document`, unless it holds an error that came after the headers had said 200."""
    if not (isinstance(document, dict) and (error := document.get("error"))):
        return document
    code = error.get("code") if isinstance(error, dict) else None
    status = code if isinstance(code, int) and 400 <= code < 600 else 500
    raise classify(status, {}, msgspec.json.encode({"error": error}).decode())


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
