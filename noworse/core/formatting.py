"""Figures and other people's text, made fit to show. An unknown figure never reads as zero."""

import json
import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


UNKNOWN = "unknown"

# Controls but tab and newline, marks that reorder or break a line, and what XML forbids.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def plain(text: str) -> str:
    """`text` with every character that could drive a terminal spelled out as an escape.

    Rich reads brackets in a `str` as markup, so give it `Text(plain(text))`.
    """
    visible = text.replace("\r\n", "\n")
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), visible)


def one_line(text: str, limit: int = 2000) -> str:
    return clip(" ".join(plain(text).split()), limit)


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def short_name(name: str, limit: int) -> str:
    """Cut in the middle, since ids and model names tend to differ only at their end."""
    line, end = " ".join(plain(name).split()), limit // 2
    return line if len(line) <= limit else f"{line[: limit - end - 1]}…{line[-end:]}"


def literal(value: object, limit: int = 60) -> str:
    """A value as JSON writes it, so that "1" and 1 look different."""
    return clip(plain(json.dumps(value, ensure_ascii=False, default=str)), limit)


def some(names: Sequence[str], limit: int = 5) -> str:
    shown = ", ".join(short_name(name, 60) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{points(share):.1f}%"


def points(share: float) -> float:
    """To 0.1 point. Float error goes first, so that 81.25 rounds one way however it was reached."""
    return round(round(share * 100, 7), 1)


def percents(old: float | None, *new: float | None) -> tuple[str, ...]:
    """Shares to 0.1 point, or to 0.01 if subtracting those would not give a rounded change."""
    if old is None or all(
        math.isclose(points(each) - points(old), points(each - old), abs_tol=0.01)
        for each in new
        if each is not None
    ):
        return tuple(map(percent, (old, *new)))
    return tuple(UNKNOWN if each is None else f"{each:z.2%}" for each in (old, *new))


def usd(amount: float | None) -> str:
    """Cents, or three significant digits of an amount under ten cents."""
    if amount is None or not math.isfinite(amount):
        return UNKNOWN
    if amount == 0 or amount >= 0.1:
        return f"${amount:,.2f}"
    return f"${amount:.{2 - math.floor(math.log10(amount))}f}"


def duration(ms: float | None) -> str:
    if ms is None:
        return UNKNOWN
    return f"{ms:,.1f} ms" if 0 < abs(ms) < 10 else f"{ms:,.0f} ms"


def span(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def moment(epoch_seconds: float) -> str:
    return f"{datetime.fromtimestamp(epoch_seconds, UTC):%Y-%m-%d %H:%M} UTC"
