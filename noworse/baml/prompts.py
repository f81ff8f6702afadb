"""Reading and writing the Jinja templates that are BAML's prompts."""

import re
from collections.abc import Iterable

from minijinja import Environment, TemplateError

from noworse.core.errors import InputError, Where

BUILT_IN = frozenset({"_", "ctx", "debug", "dict", "namespace", "range"})
"""The names that BAML gives to every template."""

ROLE_TAG = re.compile(
    r"""\{\{-?\s*_\.(?:role|chat)\(\s*(?:role\s*=\s*)?["'](\w+)["'](?:(?!\{\{).)*?\)\s*-?\}\}""",
    re.DOTALL,
)
"""Matches `{{ _.role("user") }}`. Its group is the role."""

_UNSAFE = re.compile(
    r"""
    \{(?![\w "'\[}\n])      # could open a tag, alone or with an escape that follows
    | (?<=")\#              # could close the raw string
    | [\x00-\x08\x0b-\x1f]  # BAML drops a carriage return
    | (?<![^\n])[^\S\n](?=[^\S\n]*(?:\n|\Z))  # and empties a blank line
    """,
    re.VERBOSE,
)
_JINJA = Environment()

MAX_TAG_PARTS = 1000
_TAG = re.compile(r"""\{[{%](?:"[^"]*"|'[^']*'|(?![%}]\}).)*+""", re.DOTALL)
_PART = re.compile(r""""[^"]*"|'[^']*'|(\w+|[^\w\s,])""")
_ELIF = re.compile(r"\{%-?\s*elif\b")


def check_size(template: str, where: Where | None = None) -> None:
    """Jinja's compiler follows a chain of operators by recursion, and a long one kills it."""
    long_tags = (tag for tag in _TAG.findall(template) if len(tag) > MAX_TAG_PARTS)
    sizes = [sum(map(bool, _PART.findall(tag))) for tag in long_tags]
    if max([len(_ELIF.findall(template)), *sizes]) > MAX_TAG_PARTS:
        problem = f"A template has over {MAX_TAG_PARTS:,} parts in one tag, or as many `elif`s."
        raise InputError(problem, "Split it up.", where)


def variables(prompt: str, *, nested: bool = False) -> set[str]:
    """The names that a template takes from outside, BAML's own and template strings included.

    With `nested`, dotted paths such as `ctx.output_format`.
    """
    check_size(prompt)
    try:
        return set(_JINJA.undeclared_variables_in_str(prompt, nested))
    except TemplateError as error:
        raise InputError(f"The prompt is not a valid template: {error.message}.") from None


def literal(text: str) -> str:
    """Template source that renders as exactly `text`. Ordinary text stays as it is."""
    return _UNSAFE.sub(lambda found: _escape(found[0]), text)


def _escape(character: str) -> str:
    return '{{ "{" }}' if character == "{" else f'{{{{ "\\u{ord(character):04x}" }}}}'


def role(name: str) -> str:
    return f'{{{{ _.role("{name}") }}}}'


def turns(prompt: str) -> list[tuple[str | None, str]]:
    """Each role with its template text. Text before the first role tag has the role None."""
    opening, *rest = ROLE_TAG.split(prompt)
    tagged = [(name, text.strip()) for name, text in zip(rest[::2], rest[1::2], strict=True)]
    return [(None, opening.strip()), *tagged] if opening.strip() else [*tagged]


def join_turns(parts: Iterable[tuple[str | None, str]]) -> str:
    """The prompt that has these turns."""
    return "\n".join(f"{role(name)}\n{text}" if name else text for name, text in parts)
