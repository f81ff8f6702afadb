"""Labels as data sets name and write them."""

import re
from typing import Any

from noworse.core.cases import WHOLE
from noworse.core.shapes import Signature
from noworse.testgen.corpus.chat_fields import replies_in_text
from noworse.testgen.corpus.convert import structured_if_json

USUAL_INPUTS = ("text", "question", "query", "prompt", "message", "sentence", "problem")
LABELS = (
    *("expected", "expectedoutput", "expectedanswer", "expectedresponse", "expectedresult"),
    *("ideal", "groundtruth", "gold", "goldanswer", "referenceanswer", "referenceoutput"),
)
"""Folded names that mean a label wherever they stand."""
DATA_SET_LABELS = ("label", "target", "reference")
"""In the log of a call, these mean other things."""
ANSWERS = ("answer", "output")
"""A label in a corpus. In a log, the old model's reply."""

_WORKED = re.compile(r"\n#### (-?\d[\d,]*(?:\.\d+)?)\s*\Z")


def with_plain_label(record: dict[str, Any], signature: Signature) -> dict[str, Any]:
    """`expect` may list the texts that are right, or be a worked solution."""
    label = record["expect"]
    if isinstance(label, dict):
        worked = {key: final for key, item in label.items() if (final := final_number(item))}
        return record | {"expect": label | worked} if worked.keys() - {"text", WHOLE} else record
    if final := final_number(label):
        if not replies_in_text(signature):
            return record | {"expect": final}
        if "assert_extra" not in record:
            rest = {key: value for key, value in record.items() if key != "expect"}
            return rest | {"assert_extra": {"final_answer": _ends_on(final)}}
    if replies_in_text(signature) and "also_accept" not in record:
        match structured_if_json(label):
            case [str(first), *others]:
                return record | {"expect": first, "also_accept": others}
    return record


def final_number(label: Any) -> str | None:
    """GSM8K ends a solution with `#### 18`. Only that number is asked of a model."""
    found = isinstance(label, str) and "####" in label and _WORKED.search(label)
    return found[1].replace(",", "") if found else None


def _ends_on(number: str) -> str:
    """That it is the last number in the reply, with or without commas."""
    whole, _, fraction = number.partition(".")
    digits = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",?", whole)
    fraction = fraction.rstrip("0")
    ending = f"[.]{fraction}0*" if fraction else "([.]0+)?"
    return f'this.text|regex_match("(^|[^0-9.,-]|[^0-9][.,]){digits}{ending}[^0-9]*$")'
