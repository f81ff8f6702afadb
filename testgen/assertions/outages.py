"""An outage of what a Python assertion calls, told from a fault in the assertion or the answer."""

import errno
import re
import time
from collections.abc import Callable, Iterator
from typing import ParamSpec

from noworse.core.cases import Miss

_Arguments = ParamSpec("_Arguments")

# Each HTTP client, SDK and database driver has classes of its own, and none need be installed.
_OUTAGE_CLASS = re.compile(
    r"Timeout|TimedOut|DeadlineExceeded|Connect(ion|or)?(Error|Failure|Closed|Lost)|Disconnected"
    r"|NetworkError|RemoteProtocolError|ChunkedEncodingError|IncompleteRead|gaierror|SSLEOFError"
    r"|RateLimit|ServiceUnavailable"
)
_UNREACHABLE = (errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH)
# A driver raises one class for a lost server and for bad SQL, which may be the model's.
_LOST_DATABASE = re.compile(r"connect(ion)?\b|gone away|database is locked", re.IGNORECASE)
_BUSY_STATUSES = (408, 429, 500, 502, 503, 504, 529)

_PAUSES = (0.05, 0.25)
"""Seconds before each further try on the same answer."""
_MOST_LOST = 3
"""After so many answers in a row, each gets one try, until one works."""


def is_outage(error: BaseException) -> bool:
    return any(map(_is_outage, _with_causes(error)))


def with_retries(check: Callable[_Arguments, Miss | None]) -> Callable[_Arguments, Miss | None]:
    lost = 0

    def retrying(*args: _Arguments.args, **named: _Arguments.kwargs) -> Miss | None:
        nonlocal lost
        pauses = list(_PAUSES if lost < _MOST_LOST else ())
        while (miss := check(*args, **named)) and miss.outage and pauses:
            time.sleep(pauses.pop(0))
        lost = lost + 1 if miss and miss.outage else 0
        return miss

    return retrying


def _with_causes(error: BaseException) -> Iterator[BaseException]:
    found = [error]
    for each in found:
        yield each
        members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        causes = (each.__cause__ or each.__context__, getattr(each, "reason", None), *members)
        found += [one for one in causes if isinstance(one, BaseException) and one not in found]


def _is_outage(error: BaseException) -> bool:
    names = " ".join(kind.__name__ for kind in type(error).__mro__)
    holders = (error, getattr(error, "response", None))
    statuses = (getattr(each, name, None) for each in holders for name in ("status_code", "status"))
    return bool(
        _OUTAGE_CLASS.search(names)
        or getattr(error, "errno", None) in _UNREACHABLE
        or any(status in _BUSY_STATUSES for status in statuses)
        or ("OperationalError" in names and _LOST_DATABASE.search(str(error)))
    )
