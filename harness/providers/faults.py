"""What a provider's error means: wait and retry, skip this case, or stop and tell the user."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

import msgspec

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

# Google words a per-minute limit as "exceeded your current quota" too, so that alone is no sign.
_OUT_OF_QUOTA = re.compile(
    r"insufficient_quota|per.?day|daily|\b[rt]pd\b|credit.balance|spend.limit|usage.limit|"
    r"billing_(hard_limit|not_active)",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(r"api.?key", re.IGNORECASE)
_FILTERED = re.compile(
    r"content_filter|content_policy_violation|ResponsibleAIPolicyViolation|invalid_prompt"
)
_TOO_LONG = re.compile(
    r"context_length_exceeded|maximum context length|(prompt|input) is too long|"
    r"exceeds the (available context|maximum number of tokens)",
    re.IGNORECASE,
)
_SHAPE = re.compile(
    r"\broles?\b|prefill|(system|assistant|developer) (message|instruction|turn)", re.IGNORECASE
)
_PARAMETER = re.compile(
    r"unsupported|not support|unrecognized|unknown (name|parameter|field)|not permitted|deprecated",
    re.IGNORECASE,
)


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


def classify(status: int, headers: Mapping[str, str], body: str) -> Fault:
    """The fault that an HTTP error stands for. `headers` is looked up in lower case."""
    error = _error_object(body)
    message = f"HTTP {status}: {' '.join(str(error.get('message') or body).split())}"
    wait = _wait(headers, body)
    if status == 402 or (status in (400, 403, 429) and _OUT_OF_QUOTA.search(body)):
        return Fault(Kind.FATAL, message, status, _QUOTA)
    if wait > LONGEST_WAIT and (status == 429 or status >= 500):
        return Fault(Kind.FATAL, f"{message} (it asks to wait {wait:.0f} s)", status)
    if status == 429:
        return Fault(Kind.THROTTLED, message, status, wait=wait)
    if status in (408, 409) or status >= 500:
        return Fault(Kind.SERVER, message, status, wait=wait)
    if status == 413 or _TOO_LONG.search(body):
        return Fault(Kind.TOO_LONG, message, status)
    if _FILTERED.search(body):
        return Fault(Kind.FILTERED, message, status)
    remedy = _configuration_remedy(status, body, error.get("param"))
    return Fault(Kind.FATAL if remedy else Kind.REJECTED, message, status, remedy)


def _configuration_remedy(status: int, body: str, parameter: object) -> str:
    if status in (401, 403) or _BAD_KEY.search(body):
        return _KEY
    if status < 400 or status in (404, 405, 410):
        return "Check the base URL and the model's id; the model may be retired."
    if _SHAPE.search(body):
        return _ROLE
    about_case = str(parameter).startswith(("messages", "input"))
    if not about_case and (parameter or _PARAMETER.search(body)):
        name = parameter or "NAME"
        return f"Remove the parameter from the client, or give it `params: {{{name}: null}}`."
    return ""


def _error_object(body: str) -> dict[str, Any]:
    with suppress(msgspec.DecodeError, RecursionError):
        match msgspec.json.decode(body):
            case {"error": dict(error)} | [{"error": dict(error)}]:
                return error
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
    with suppress(ValueError):
        return parsedate_to_datetime(asked).timestamp() - time.time()
    delay = re.search(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"', body)
    return float(delay[1]) if delay else 0.0
