"""A case's own system messages, and where the spec's prompt stands in them.

The case holds only what varies, so a repaired prompt takes the place of today's.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from noworse.core.messages import as_text
from noworse.testgen.corpus.chat_fields import OWN_PARTS

PARTS = ("messages", *OWN_PARTS)
"""The keys of a chat's input that are no variables."""
PROMPT = "{{ chat.system }}"
MARK = re.compile(r'\{\{ *chat\.system(?: until ("(?:[^"\\\n]|\\["\\nrt])*"))? *\}\}')
"""The prompt, or its next part: up to the quoted words, where the case's text goes on."""

_PLACEHOLDER = re.compile(r"\{\{ *([A-Za-z_]\w*) *\}\}|\{([A-Za-z_]\w*)\}")
_LINE = re.compile(r"\S(?:[^\n]*\S)?")
_BETWEEN = "\0"
_ANCHOR = 40


def placeholders(prompt: str) -> list[str]:
    """The names in `{name}` and `{{ name }}`. One that a case does not give stays as written."""
    return [name for name in _cut(prompt)[1] if name not in PARTS]


def variables(given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name not in PARTS}


def sends_prompt(given: Mapping[str, Any]) -> bool:
    return "system" not in given or any(map(MARK.search, given["system"]))


def is_the_specs_agent(given: Mapping[str, Any]) -> bool:
    """Only then do the spec's demonstrations show what is asked."""
    return sends_prompt(given) and "tools" not in given and "schema" not in given


def system_texts(prompt: str, given: Mapping[str, Any]) -> list[str]:
    """The system messages that are sent for this input."""
    values = variables(given)
    if "system" not in given:
        return [_filled(prompt, values)] if prompt.strip() else []
    rest = prompt.strip()

    def next_part(mark: re.Match[str]) -> str:
        nonlocal rest
        end = rest.find(json.loads(mark[1], strict=False), 1) if mark[1] else -1
        part, rest = (rest, "") if end < 0 else (rest[:end].rstrip(), rest[end:])
        return _filled(part, values)

    return [text for own in given["system"] if (text := MARK.sub(next_part, own)).strip()]


def varying_text(prompt: str, given: Mapping[str, Any]) -> list[str]:
    """All that this input adds to the prompt."""
    filled = (as_text(given[name]) for name in dict.fromkeys(placeholders(prompt)) if name in given)
    own = (part.strip() for text in given.get("system", ()) for part in MARK.split(text)[::2])
    return list(filter(None, (*filled, *own)))


def own_system(texts: Sequence[str], prompt: str) -> dict[str, Any]:
    """The keys of an input for which `system_texts` gives these texts."""
    sent = _BETWEEN.join(texts).replace("\r\n", "\n")
    if sent.strip() == (prompt := prompt.strip()):
        return {}
    if prompt in sent:
        return {"system": sent.replace(prompt, PROMPT, 1).split(_BETWEEN)}
    for text, values in _readings(sent, prompt):
        own: dict[str, Any] = {"system": text.split(_BETWEEN), **values}
        if sends_prompt(own) and _BETWEEN.join(system_texts(prompt, own)) == sent:
            return values if text.strip() == PROMPT else own
    return {"system": list(texts)}


def _readings(sent: str, prompt: str) -> Iterator[tuple[str, dict[str, str]]]:
    if found := _with_values(sent, prompt):
        yield found
    yield _with_insertions(sent, prompt), {}


def _with_values(sent: str, prompt: str) -> tuple[str, dict[str, str]] | None:
    (first, *others), names = _cut(prompt)
    if not (names and "".join((first, *others)).strip()) or (start := sent.find(first)) < 0:
        return None
    at, values = start + len(first), {}
    for name, constant in zip(names, others, strict=True):
        end = sent.find(constant, at) if constant else (sent + _BETWEEN).find(_BETWEEN, at)
        if end < 0:
            return None
        if name not in PARTS and not _PLACEHOLDER.fullmatch(sent[at:end]):
            values[name] = sent[at:end]
        at = end + len(constant)
    return sent[:start] + PROMPT + sent[at:], values


def _with_insertions(sent: str, prompt: str) -> str:
    """Where every line of the prompt was sent, in order, with other text between some."""
    pieces: list[str] = []
    at = part = done = 0
    for line in _LINE.finditer(prompt):
        if (found := sent.find(line[0], at)) < 0:
            return sent
        if not pieces:
            pieces.append(sent[:found])
        elif sent[at:found] != prompt[done : line.start()]:
            words = line[0][:_ANCHOR]
            mark = f"{{{{ chat.system until {json.dumps(words, ensure_ascii=False)} }}}}"
            # The same words may stand earlier in the prompt. Each time takes a mark.
            while (end := prompt.find(words, part + 1)) < line.start():
                pieces += [mark, prompt[part + len(prompt[part:end].rstrip()) : end]]
                part = end
            pieces += [mark, sent[at:found]]
            part = line.start()
        at, done = found + len(line[0]), line.end()
    return "".join([*pieces, PROMPT, sent[at:]])


@lru_cache(maxsize=64)
def _cut(prompt: str) -> tuple[list[str], list[str]]:
    """Its constant texts, and the names between them."""
    pieces = _PLACEHOLDER.split(prompt)
    return pieces[::3], [a or b for a, b in zip(pieces[1::3], pieces[2::3], strict=True)]


def _filled(prompt: str, values: Mapping[str, Any]) -> str:
    def value(found: re.Match[str]) -> str:
        return as_text(values.get(found[1] or found[2], found[0]))

    return _PLACEHOLDER.sub(value, prompt) if values else prompt
