"""A folder of BAML source: what it declares, and edits that leave all else as it was."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TypeVar

from msgspec import structs

from noworse.baml.clients import Client, shorthand
from noworse.baml.compiler import compile_files
from noworse.baml.cursor import Unreadable
from noworse.baml.declarations import (
    Declaration,
    Function,
    Generator,
    Span,
    Template,
    TestBlock,
    read_declarations,
)
from noworse.baml.values import quote, raw_string
from noworse.core.digest import digest
from noworse.core.errors import InputError, Where, suggest
from noworse.core.shapes import Definition

GENERATED_TESTS = "generated_tests.baml"
MAX_SOURCE_BYTES = 16 << 20

_OUTSIDE = ("test", "generator")
_Content = TypeVar("_Content", Function, Client, Template, TestBlock, Generator)


class Project:
    """Immutable, and known to compile: making one that does not raises InputError."""

    def __init__(self, folder: Path, files: Mapping[str, str]) -> None:
        self.folder = folder
        self.files = dict(files)
        """Source text by its path inside the folder."""
        try:
            self._by_file = {
                name: read_declarations(str(folder / name), text) for name, text in files.items()
            }
        except Unreadable:
            # Where the source is invalid, the compiler's message is the better one.
            compile_files(folder, files)
            raise
        compile_files(folder, self.essential_files())

    @classmethod
    def load(cls, folder: Path) -> "Project":
        paths = sorted(path for path in folder.rglob("[!.]*.baml") if path.name != GENERATED_TESTS)
        files = {path.relative_to(folder).as_posix(): _read(path) for path in paths}
        if not files:
            remedy = "A migration with `function:` needs baml_src/ beside the spec."
            raise InputError("No .baml file is in this folder.", remedy, Where(str(folder)))
        return cls(folder, files)

    @property
    def declarations(self) -> list[Declaration]:
        return [each for declarations in self._by_file.values() for each in declarations]

    @cached_property
    def functions(self) -> dict[str, Function]:
        return {each.name: self._with_definitions(each) for each in self._all(Function)}

    @cached_property
    def clients(self) -> dict[str, Client]:
        return {each.name: each for each in self._all(Client)}

    @cached_property
    def templates(self) -> dict[str, Template]:
        return {each.name: each for each in self._all(Template)}

    @cached_property
    def definitions(self) -> dict[str, Definition]:
        return {d.name: d.content for d in self.declarations if isinstance(d.content, Definition)}

    @property
    def tests(self) -> tuple[TestBlock, ...]:
        return tuple(self._all(TestBlock))

    @property
    def generators(self) -> tuple[Generator, ...]:
        return tuple(self._all(Generator))

    def essential_files(self) -> dict[str, str]:
        """The source without tests, which compile in quadratic time, and generators."""
        return self._files_with(lambda each: each.keyword not in _OUTSIDE)

    def files_for(self, function: str) -> dict[str, str]:
        """One function and all that it names. Each call of BAML's slows down with the rest."""
        mentions: dict[str, list[str]] = defaultdict(list)
        for each in self.declarations:
            mentions[each.name] += _mentions(each.tokens)
        used = _reachable([function], mentions)
        return self._files_with(lambda each: each.name in used and each.keyword not in _OUTSIDE)

    def function(self, name: str) -> Function:
        if name not in self.functions:
            problem = f"No BAML function that calls a model is named `{name}`."
            raise InputError(problem, suggest(name, self.functions), Where(str(self.folder)))
        return self.functions[name]

    def client(self, name: str) -> Client:
        """A declared client, or a shorthand such as `openai/gpt-4o`."""
        if name in self.clients:
            return self.clients[name]
        if "/" in name:
            return shorthand(name)
        problem = f"No BAML client is named `{name}`."
        raise InputError(problem, suggest(name, self.clients), Where(str(self.folder)))

    def leaves(self, name: str) -> list[Client]:
        """The clients that may answer for this one: itself, or its members in their order."""
        client = self.client(name)
        return [leaf for member in client.members for leaf in self.leaves(member)] or [client]

    def templates_in(self, prompt: str) -> list[Template]:
        """The template strings that a prompt names, directly or through one another."""
        names = _reachable(_words(prompt), {n: _words(t.text) for n, t in self.templates.items()})
        return [self.templates[name] for name in sorted(names)]

    def parser_digest(self, function: str) -> str:
        """The hash of the types and template strings that render a prompt and read a reply."""
        declared = self.function(function)
        # A prompt may name an enum, and a description or a client may call a template string.
        shaping = {d.name: d.tokens for d in self.declarations if isinstance(d.content, Template)}
        shaping |= self._type_tokens
        clients = [each.tokens for each in self.declarations if each.keyword == "client"]
        start = _mentions((*declared.header, declared.prompt, *chain(*clients)))
        mentions = {name: _mentions(tokens) for name, tokens in shaping.items()}
        used = sorted(_reachable(start, mentions))
        return digest(declared.header, [shaping[name] for name in used])

    def with_prompt(self, function: str, prompt: str) -> "Project":
        declared = self.function(function)
        if prompt == declared.prompt:
            return self
        name, span = self._file_of(declared.where), declared.prompt_span
        margin = _margin(self.files[name], span.start)
        step = "\t" if "\t" in margin else margin or "  "
        return self._spliced(name, span, raw_string(prompt.replace("\r\n", "\n"), margin, step))

    def with_function_client(self, function: str, client: str) -> "Project":
        declared = self.function(function)
        if self.client(client).name == declared.client:
            return self
        name, span = self._file_of(declared.where), declared.client_span
        quoted = "/" in client or self.files[name][span.start] == '"'
        return self._spliced(name, span, quote(client) if quoted else client)

    def with_client(self, client: Client) -> "Project":
        """With this client in place of its namesake, or else after the last client."""
        clients = [each for each in self.declarations if isinstance(each.content, Client)]
        if namesake := next((each for each in clients if each.name == client.name), None):
            return self._spliced(self._file_of(namesake.where), namesake.span, client.source())
        name = self._file_of((clients or self.declarations)[-1].where)
        text = self.files[name]
        gap = "\n" if text.endswith("\n") else "\n\n"
        return self._spliced(name, Span(len(text), len(text)), f"{gap}{client.source()}\n")

    def _files_with(self, keep: Callable[[Declaration], bool]) -> dict[str, str]:
        return {
            name: _blank(self.files[name], (each.span for each in declarations if not keep(each)))
            for name, declarations in self._by_file.items()
        }

    def _spliced(self, name: str, span: Span, source: str) -> "Project":
        text = self.files[name]
        if "\r\n" in text:
            source = source.replace("\n", "\r\n")
        edited = text[: span.start] + source + text[span.end :]
        return Project(self.folder, self.files | {name: edited})

    def _file_of(self, where: Where) -> str:
        return Path(where.file).relative_to(self.folder).as_posix()

    def _all(self, kind: type[_Content]) -> Iterator[_Content]:
        return (each.content for each in self.declarations if isinstance(each.content, kind))

    @cached_property
    def _type_tokens(self) -> dict[str, tuple[str, ...]]:
        return {d.name: d.tokens for d in self.declarations if isinstance(d.content, Definition)}

    def _with_definitions(self, function: Function) -> Function:
        used = _reachable(function.header, self._type_tokens)
        definitions = {name: self.definitions[name] for name in sorted(used)}
        signature = structs.replace(function.signature, definitions=definitions)
        return structs.replace(function, signature=signature)


def _read(path: Path) -> str:
    where = Where(str(path))
    try:
        if path.stat().st_size > MAX_SOURCE_BYTES:
            raise InputError(f"The file is over {MAX_SOURCE_BYTES >> 20} MB.", "Split it.", where)
        return path.read_bytes().decode()
    except UnicodeDecodeError:
        raise InputError("The file is not UTF-8 text.", "Save it as UTF-8.", where) from None
    except OSError as error:
        raise InputError(f"The file cannot be read: {error.strerror}.", "", where) from None


def _blank(text: str, spans: Iterable[Span]) -> str:
    """`text` without the spans, but with every line at its old number."""
    parts, position = [], 0
    for span in spans:
        parts += [text[position : span.start], "\n" * text.count("\n", span.start, span.end)]
        position = span.end
    return "".join(parts) + text[position:]


def _margin(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text)


def _mentions(tokens: tuple[str, ...]) -> list[str]:
    """Every name that the tokens could refer to, inside their strings too."""
    return [*tokens, *_words(" ".join(tokens))]


def _reachable(start: Iterable[str], mentions: Mapping[str, Iterable[str]]) -> set[str]:
    """The keys of `mentions` that are in `start`, or mentioned by one that is reachable."""
    found, waiting = set(), list(start)
    while waiting:
        if (name := waiting.pop()) in mentions and name not in found:
            found.add(name)
            waiting.extend(mentions[name])
    return found
