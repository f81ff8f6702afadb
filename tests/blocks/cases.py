"""Cases, and awkward text to put in them."""

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

from noworse.core.cases import Case
from noworse.core.errors import Where


def case(id, input, **fields):
    return Case(id=str(id), input=input, digest=str(id), where=Where("cases.jsonl", 1), **fields)


# Each example is a whole run of baml-cli, so there are few, of many cases each.
batches = settings(
    max_examples=3,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
SYNTAX = [
    *('"', "'", "\\", '\\"', "\\n", "\\x5c", '"#', '#"', "{{", "}}", "{%", "{#", "{//", "//"),
    *("\r\n", "\r", "\n", "\t", "\0", "  ", "env.HOME", "null", "true", "@@assert(", "\ufeff"),
]
texts = st.lists(st.sampled_from(SYNTAX) | st.text(max_size=4), max_size=5).map("".join)
