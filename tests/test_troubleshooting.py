"""People search the troubleshooting page for the words that they were shown."""

import ast
import re
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parent.parent
QUOTED = re.findall(r"^> (.*)", (CHECKOUT / "docs/troubleshooting.md").read_text(), re.MULTILINE)


def texts(node):
    """The strings in some code, with `…` for each value that is put in. Docstrings are left out."""
    match node:
        case ast.Expr(value=ast.Constant()):
            pass
        case ast.Constant(value=str(text)):
            yield text
        case ast.JoinedStr(values=parts):
            yield "".join(part.value if isinstance(part, ast.Constant) else "…" for part in parts)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from texts(child)


@pytest.fixture(scope="module")
def messages():
    folders = ("harness", "noworse", "optimizer", "testgen")
    files = {path.resolve() for folder in folders for path in (CHECKOUT / folder).rglob("*.py")}
    return [text for path in files for text in texts(ast.parse(path.read_text()))]


def test_every_message_that_the_page_quotes_is_in_the_source(messages):
    assert QUOTED
    assert [quote for quote in QUOTED if not any(quote in each for each in messages)] == []
