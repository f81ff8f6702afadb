"""Writes a winner into an app's own source, where no guess is needed to find the place."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from inspect import cleandoc
from pathlib import Path
from textwrap import indent
from typing import NamedTuple

from noworse.core.bundles import Bundle
from noworse.core.errors import InputError
from noworse.core.formatting import some
from noworse.files.text import read_text
from noworse.harness.providers.addresses import address_of
from noworse.harness.spec.migration import CandidateSpec
from noworse.harness.tasks.app.literals import constants_in, strings_in
from noworse.harness.tasks.app.prompt_form import replacements
from noworse.harness.tasks.app.python_uses import Use
from noworse.harness.tasks.app.repaired_texts import OWN_STRING
from noworse.harness.tasks.app.sources import AppSource, is_code
from noworse.harness.tasks.app.string_uses import StringUses, other_uses, reachable
from noworse.harness.tasks.app.unused_functions import unused_lines
from noworse.harness.tasks.source_edits import ManualEditNeeded, SourceEdits

_ENV = ".env"
_PREFIX = r"(?:[\w-]+[:/])?"
"""A framework's name for the vendor, as in `openai:gpt-4o`."""
_SETTINGS = (_ENV, ".yaml", ".yml", ".ini", ".cfg", ".conf", ".properties", ".sh", ".prompty")
_IN_A_COMMENT = re.compile(r"""\s*\* |(?:"[^"]*"|'[^']*'|[^"'])*?(?<!\S)(?:#|//|/\*)""")
_SHAPES_BY_ID = re.compile(
    r"""(?m)^\s*(from|import) (agents|langchain\w*|pydantic_ai|litellm|llama_index)\b"""
    r"""|["']@(ai-sdk/|langchain/|openai/agents)"""
)
_ONLY_LOOKED_AT = re.compile(r"""[=!]=\s*["'`][^"'`]*$|\bcase\s+["'`][^"'`]*$""")


class _Place(NamedTuple):
    file: str
    start: int
    line: int
    chooses: bool
    """False for a key or a comparison, which does not say which model is called."""


class AppEditor:
    """It edits all or nothing: a model without its repaired prompt was never judged."""

    def __init__(self, edits: SourceEdits, migration: str, source: AppSource) -> None:
        self._edits, self._migration, self._source = edits, migration, source
        self._root = root = edits.workspace.root
        self._texts: dict[str, str] = {}
        for name in dict.fromkeys((*source.files, *[_ENV] * (root / _ENV).is_file())):
            # `sources` may name the spec, or a file that is no text.
            if root / name != edits.workspace.path and _is_text(root / name):
                self._texts[name] = edits.text(root / name)
        self._before = dict(self._texts)
        app = edits.workspace.spec.migrations[migration].app
        assert app
        self._app, self._uses = app, StringUses(self._before)
        loaded = reachable(self._before, app)
        self._unjudged = set(filter(is_code, self._before)) - loaded.keys()
        data = {name: text for name, text in self._before.items() if not is_code(name)}
        self._unused = unused_lines(loaded | data, app.command or app.start or [app.call or ""])
        self._steps: list[str] = []
        self._obstacles: list[str] = []

    def make_incumbent(self, old: Bundle, choice: CandidateSpec, winner: Bundle) -> None:
        """Raises `ManualEditNeeded`, with all that there is to change."""
        if (old.provider, old.endpoint) != (winner.provider, winner.endpoint):
            self._obstacles.append(f"The app's client does not reach `{winner.name}`.")
            self._steps.append(f"Have the app call {winner.endpoint or winner.provider}.")
        if old.model != winner.model:
            self._move_model(old.model, winner.model)
        for text, new in replacements(winner).items():
            if text != new:
                self._move_prompt(text, new)
        named = address_of(self._edits.workspace, choice.model, self._edits.workspace.where())
        entry = choice.model if named.provider else f"{winner.provider}/{choice.model}"
        changed = {name: text for name, text in self._texts.items() if text != self._before[name]}
        if self._obstacles or not changed:
            steps = (*self._steps, *own_settings(choice), f"Set `incumbent: {entry}` in the spec.")
            problem = " ".join([f"`{self._migration}` must be changed by hand.", *self._obstacles])
            raise ManualEditNeeded("\n".join([problem, *(f"- {step}" for step in steps)]))
        for name, text in changed.items():
            self._edits.put(self._root / name, text)
        self._edits.set_key(self._migration, ["incumbent"], entry)
        self._edits.notes += own_settings(choice)
        if not self._app.model_env and _SHAPES_BY_ID.search(self._source.text):
            self._edits.notes.append(
                f"The app's framework sets parameters by the model's id, and was judged while it "
                f"saw `{old.model}`. To judge just what it sends now, use `model_env`."
            )

    def _move_model(self, old: str, new: str) -> None:
        variable = self._app.model_env
        places = [each for name, text in self._texts.items() for each in _places(name, text, old)]
        # The variable outranks a default in the code.
        places = [each for each in places if variable and self._sets(each, variable)] or places
        outside = [
            name
            for name, value in os.environ.items()
            if re.fullmatch(_PREFIX + re.escape(old), value)
            and (name == variable or name in self._source.text)
        ]
        where = [*(f"{each.file}:{each.line}" for each in places), *(f"${n}" for n in outside)]
        listed = f": {', '.join(where)}" if where else ""
        self._steps.append(f"Change `{old}` to `{new}` where the app chooses its model{listed}.")
        uses = self._uses.of_text(lambda text: bool(re.fullmatch(_PREFIX + re.escape(old), text)))
        if not variable and (read := sorted({use.place for use in uses if use.kind == "read"})):
            self._obstacles.append(
                f"The app looks at its model's id ({some(read)}), and has only ever seen `{old}`, "
                "so the PASS may not hold. With `model_env`, it is judged with the new id."
            )
        elif outside:
            self._obstacles.append(f"Its model is set outside its files, in {outside[0]}.")
        elif len(places) > 1:
            self._obstacles.append(f"`{old}` stands in {len(places)} places.")
        elif not (places and places[0].chooses) or self._is_unjudged(where[0]):
            self._obstacles.append(f"No line of its source or `.env` chooses `{old}`.")
        elif others := self._outside_the_app(uses):
            self._obstacles.append(f"Code that was not judged uses that id too: {some(others)}.")
        else:
            name, start = places[0][:2]
            text = self._texts[name]
            self._texts[name] = text[:start] + new + text[start + len(old) :]

    def _outside_the_app(self, uses: Iterable[Use]) -> list[str]:
        return sorted({u.place for u in uses if self._is_unjudged(u.place)})

    def _is_unjudged(self, place: str) -> bool:
        return place.rpartition(":")[0] in self._unjudged or place in self._unused

    def _sets(self, place: _Place, variable: str) -> bool:
        line = self._texts[place.file].split("\n")[place.line - 1]
        return place.file == _ENV and bool(re.match(rf"\s*(export\s+)?{variable}\s*=", line))

    def _move_prompt(self, old: str, new: str) -> None:
        files = [name for name, text in self._texts.items() if old in constants_in(name, text)]
        self._steps.append(
            f"In {', '.join(files) or 'the app'}, replace this text:\n{indent(old, '    ')}\n"
            f"  with this:\n{indent(new, '    ')}"
        )
        edited = len(files) == 1 and _with_text(files[0], self._texts[files[0]], old, new)
        uses = self._uses.of_text(lambda text: old in text or old in cleandoc(text))
        if len(files) == 1 and (shared := other_uses(uses) or self._outside_the_app(uses)):
            self._obstacles.append(
                f"The app also uses a repaired text at {some(shared)}, where it was judged "
                f"unchanged. {OWN_STRING}, and change only that."
            )
        elif edited:
            self._texts[files[0]] = edited
        else:
            self._obstacles.append("A repaired prompt has no one place where it can be written.")


def own_settings(choice: CandidateSpec) -> list[str]:
    """What the spec had the proxy do, and the app must now do itself."""
    told = [
        f"Have the app send no `{name}`: the PASS rests on that."
        if value is None
        else f"Have the app send `{name}: {json.dumps(value)}`: the PASS rests on that."
        for name, value in choice.params.items()
    ]
    return told + [f"Have the app use OpenAI's `{choice.api}` endpoint."] * bool(choice.api)


def _is_text(path: Path) -> bool:
    try:
        return "\0" not in read_text(path)
    except InputError:
        return False


def _places(name: str, text: str, model: str) -> Iterator[_Place]:
    """Where the id is a whole string, or the whole value of a setting."""
    if not (is_code(name) or name.endswith((*_SETTINGS, ".json", ".toml"))):
        return
    id_ = f"{_PREFIX}({re.escape(model)})"
    bare = rf"|[=:][ \t]*{id_}(?=[ \t]+#|[ \t\r]*$)" * name.endswith(_SETTINGS)
    for found in re.finditer(rf"""["'`]{id_}["'`]{bare}""", text, re.MULTILINE):
        start = found.start(found.lastindex or 0)
        before = text[text.rfind("\n", 0, start) + 1 : start][-300:]
        # In Python, backticks stand only in prose.
        if not (_IN_A_COMMENT.match(before) or (name.endswith(".py") and "`" in found[0])):
            looked_at = text.startswith(":", found.end()) or _ONLY_LOOKED_AT.search(before)
            yield _Place(name, start, text.count("\n", 0, start) + 1, not looked_at)


def _with_text(name: str, source: str, old: str, new: str) -> str | None:
    """The file, if `old` stands once in it, and it then reads as before but for that text."""
    strings = strings_in(name, source)
    # The string may be a template, in which a new sign would be read as a placeholder.
    signs_kept = all(old.count(sign) == new.count(sign) for sign in "{}")
    formatted = any(old in each and re.search(r"%(\(\w+\))?[sd]\b", each) for each in strings)
    if not signs_kept or (formatted and "%" in new):
        return None
    if sum(each.count(old) for each in strings) != 1:
        return None
    wanted = [each.replace(old, new) for each in strings]
    newline = "\r\n" if "\r\n" in source else "\n"
    tries = (
        source.replace(written, rewritten)
        for written in _spellings(old, newline)
        if source.count(written) == 1
        for rewritten in _spellings(new, newline)
    )
    return next((text for text in tries if strings_in(name, text) == wanted), None)


def _spellings(text: str, newline: str) -> list[str]:
    escaped = json.dumps(text, ensure_ascii=False)[1:-1]
    return [text.replace("\n", newline), escaped, escaped.replace('\\"', '"').replace("'", "\\'")]


def has_texts(files: Mapping[str, str], winner: Bundle) -> bool:
    """Whether the source has each repaired text. It may hold the old one inside the new."""
    strings = [each for name, text in files.items() for each in strings_in(name, text)]
    changed = (new for old, new in replacements(winner).items() if old != new)
    return all(any(new in each for each in strings) for new in changed)
