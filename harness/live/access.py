"""Who may use `noworse serve`, which spends the project's API keys."""

import hmac
from collections.abc import Mapping
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from noworse.core.errors import InputError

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
            scheme, _, given = headers.get("authorization", "").partition(" ")
            same = hmac.compare_digest(given.encode(errors="replace"), self._token)
            known = same and scheme.lower() == "bearer"
            return None if known else (401, f"Give the server's {TOKEN_VARIABLE} as the API key.")
        # A web page can post to loopback, and can point a name of its own there.
        if "origin" in headers or not _names_loopback(headers.get("host", "")):
            return 403, f"Without {TOKEN_VARIABLE}, only programs that call loopback are served."
        return None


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
