"""Whether a record says who someone is or where they live, by an English label or a field's name.

It cannot tell where such a value ends. So it keeps a whole case out, and replaces nothing.
"""

import re
from typing import Any

from noworse.redaction.placeholders import SPELLING

_ROLE = r"customer|client|patient|employee|contact|card_?holder|passenger|recipient|sender|guest"
_NAME = rf"(?:first|middle|last|given|family|sur|full|{_ROLE})_?name"
_HOME = rf"(?:home|shipping|billing|delivery|postal|mailing|{_ROLE})_?address"
_BIRTH = r"date_?of_?birth|birth_?(?:date|day)|dob"
_FIELD = re.compile(rf"(?:^|_)(?:{_NAME}|{_HOME}|{_BIRTH})(?:_(?:street|line)\w*)?$", re.I)

_FORM = f"{_NAME}|{_HOME}|{_BIRTH}".replace("_?", "[ _-]?")
_CAPITALIZED = rf"(?!(?:{'|'.join(SPELLING)})\d*\b)[A-ZÀ-ÖØ-ÞĀ-Я]"
"""The stand-ins of redaction are nobody's name."""
_LABEL = re.compile(
    rf"""\b(?i:{_FORM})(?:["']? ?[:=]| is) {{0,9}}["']?(?:\d|{_CAPITALIZED})"""
    rf"|(?:^ {{0,9}}(?i:name) ?:|\b(?i:my name is|my name['’]s)) {{1,9}}{_CAPITALIZED}"
    rf"|\b(?:Mrs?|Ms|Miss)\.? {_CAPITALIZED}"
    rf"|\b(?i:regards|sincerely|best wishes),\s{{1,9}}{_CAPITALIZED}"
    r"|\b(?i:i live at|my address is|i was born on) \w",
    re.MULTILINE,
)


def tells_of_a_person(value: Any, path: str = "") -> bool:
    if isinstance(value, dict):
        return any(tells_of_a_person(item, f"{path}_{key}") for key, item in value.items())
    if isinstance(value, list):
        return any(tells_of_a_person(item, path) for item in value)
    if not isinstance(value, str) or path.endswith("_base64") or value.startswith("data:"):
        return False
    field = re.sub(r"(?<=[a-z])(?=[A-Z])|[ .-]", "_", path[-80:])
    is_real = not set(re.findall(r"\w+", value[:80])) <= set(SPELLING)
    return bool((is_real and _FIELD.search(field)) or _LABEL.search(value))
