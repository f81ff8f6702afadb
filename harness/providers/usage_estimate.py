"""The tokens of a model's failure that came with no counts, as an error's body never has any.

Zero would make a model that fails look cheap, and unknown would let one failure block a verdict.
"""

import re

from noworse.core.trials import Usage

BYTES_PER_TOKEN = 4
_LARGE = 20_000
"""Bytes. A smaller request is not worth searching for media."""
_MEDIA = re.compile(rb'(?:;base64,|"data": ?")[A-Za-z0-9+/]{4000,}')
_MEDIA_STAND_IN = b"." * 4000
"""About the tokens of a picture, whose base64 is far longer."""


class UsageEstimator:
    """Learns from one model's other replies."""

    def __init__(self) -> None:
        self._replies = self._size = 0
        self._total = Usage()

    def add(self, request: bytes, usage: Usage) -> None:
        total = self._total
        self._replies += 1
        self._size += _size(request)
        self._total = Usage(
            total.input + usage.input,
            total.output + usage.output,
            total.cached + usage.cached,
            total.cache_write + usage.cache_write,
            total.cache_write_1h + usage.cache_write_1h,
            usage.served,
        )

    def estimate(self, request: bytes, written: str | None) -> Usage:
        """`written` is what the vendor shows of the output; None if the model never began."""
        shown = len((written or "").encode(errors="replace")) // BYTES_PER_TOKEN
        if not self._replies:
            return Usage(_size(request) // BYTES_PER_TOKEN + 1, shown)
        total = self._total
        share = _size(request) / self._size if self._size else 1 / self._replies
        # Reasoning is billed but not shown, so the output is at least the usual one.
        output = 0 if written is None else max(shown, round(total.output / self._replies))
        prompt = (total.input, total.cached, total.cache_write, total.cache_write_1h)
        new, read, written_short, written_long = (round(tokens * share) for tokens in prompt)
        return Usage(new, output, read, written_short, written_long, total.served)


def _size(request: bytes) -> int:
    return len(_MEDIA.sub(_MEDIA_STAND_IN, request) if len(request) > _LARGE else request)
