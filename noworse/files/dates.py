"""A date as people spell it."""

from datetime import date, datetime

_DEFAULTS = (datetime(2001, 1, 1), datetime(2002, 3, 3))


def read_date(text: str) -> date:
    """Raises ValueError unless the text is one whole date however its numbers are ordered."""
    try:
        return date.fromisoformat(text)
    except ValueError:
        from dateutil.parser import parse

    # A part that the text leaves out, or an order that it leaves open, makes the readings differ.
    year_first = text.strip()[:4].isdigit()
    try:
        one = parse(text, default=_DEFAULTS[0], ignoretz=True)
        other = parse(text, default=_DEFAULTS[1], ignoretz=True, dayfirst=not year_first)
    except (ValueError, OverflowError):
        raise ValueError("write the date as YYYY-MM-DD") from None
    if one.date() != other.date():
        raise ValueError("it can be read in more than one way; write the date as YYYY-MM-DD")
    return one.date()
