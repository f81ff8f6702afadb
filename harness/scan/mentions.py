"""Where one file names models, and which providers its text points to."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import re2

from noworse.files.walk import Source
from noworse.harness.scan.ids import Finder, Found
from noworse.harness.scan.listings import table_provider

_IGNORE = "noworse: ignore"

_PROSE = (".md", ".mdx", ".markdown", ".rst", ".txt", ".adoc")
# Before the id: whole strings and other code, then the start of a comment that stays open.
_COMMENT = re.compile(
    r"""\s*\* |(?:"[^"]*"|'[^']*'|[^"'`])*?(?:(?<!\S)(?:#+ |//)|/\* (?!.*\*/)|<!--(?!.*-->))"""
)
_SIGNS = {
    "azure": r"azure[-_ .]?(?:chat)?[-_]?open_?ai|openai\.azure|azure_(?:endpoint|deployment)"
    r"|(?:provider|api_type)\W{1,5}azure",
    "azure_ai": r"azure[._]ai\b|services\.ai\.azure|anthropicfoundry",
    "vertex_ai": r"vertex[-_]?ai|anthropicvertex|aiplatform|provider\W{1,5}vertex",
    "openai": r"\b(?:async|chat)?openai\(|api\.openai\.com|provider\W{1,5}openai\b"
    r"|\bopenai_api_key|\bopenai\.(?:chat|completion|responses|embedding)",
    "anthropic": r"\b(?:async|chat)?anthropic\(|api\.anthropic\.com|provider\W{1,5}anthropic"
    r"|\banthropic_api_key",
    "gemini": r"generativelanguage|generative_?ai|gemini_api_key|provider\W{1,5}(?:gemini|google)",
    "bedrock": r"bedrock",
    "groq": r"groq",
    "openrouter": r"openrouter",
    "together_ai": r"together[._]?(?:ai|xyz)|together\(",
    "fireworks_ai": r"fireworks",
    "deepinfra": r"deepinfra",
    "cerebras": r"cerebras",
    "ollama": r"ollama",
    "perplexity": r"perplexity",
}
_ANY_SIGN = re2.Set.SearchSet()
for _sign in _SIGNS.values():
    _ANY_SIGN.Add(f"(?i){_sign}")
_ANY_SIGN.Compile()

_CALL = re2.compile(r"[A-Za-z_][\w.]*\(")
_BAML_BLOCK = re2.compile(
    r"(?m)^[ \t]*(?:client(?:<llm>)?|class|enum|test|generator|retry_policy)[ \t]+\w+\s*\{"
    r"|^[ \t]*(?:function|template_string)[ \t]+\w+"
)
_BAML_SETTING = re.compile(
    r"""(?<!:)//.*|\b(provider|model|model_id|deployment_id|base_url) +"?(?=\w)"""
)
_REACH = 300
"""How much of a line is read on either side of an id: a minified file is one line."""


class Mention(NamedTuple):
    model: str
    line: int
    column: int
    provider: str | None
    """Set where the text leaves no doubt."""
    own: frozenset[str]
    """The providers of the client that it is given to: in its BAML block, or on its line."""
    nearby: frozenset[str] = frozenset()
    """Those of which its file shows any sign. The name of a key is one, and proves nothing."""


class _Client(NamedTuple):
    """A BAML client declaration."""

    provider: str | None
    signs: frozenset[str]
    models: list[int]


def mentions(source: Source, finder: Finder) -> Iterator[Mention]:
    return _File(source, finder).mentions()


def signs_in(source: Source) -> frozenset[str]:
    """The providers that a file may call. Prose calls none."""
    return frozenset() if source.file.lower().endswith(_PROSE) else _signs(source.text)


def _signs(text: str) -> frozenset[str]:
    names = list(_SIGNS)
    return frozenset(names[index] for index in _ANY_SIGN.Match(text) or ())


def _open_calls(before: str) -> frozenset[str]:
    """The providers whose clients take what follows, as in `AzureChatOpenAI(model=`."""
    return _signs(" ".join(_CALL.findall(before.rpartition(")")[2])))


def _client(block: str, start: int) -> _Client:
    settings = {each[1]: each.end() for each in _BAML_SETTING.finditer(block) if each[1]}
    models = [start + at for key, at in settings.items() if key not in ("provider", "base_url")]
    named = re.match(r"[\w-]+", block[settings["provider"] :]) if "provider" in settings else None
    provider = table_provider(named[0]) if named else None
    # These speak OpenAI's protocol to whichever server the URL names.
    if provider == "openai-generic" or (provider == "openai" and "base_url" in settings):
        return _Client(None, _signs(block) - {"openai"}, models)
    return _Client(provider, frozenset(), models)


class _File:
    def __init__(self, source: Source, finder: Finder) -> None:
        self.text = source.text
        self.finder = finder
        self.prose = source.file.lower().endswith(_PROSE)
        baml = source.file.endswith(".baml")
        self.blocks = [each.start() for each in _BAML_BLOCK.finditer(self.text)] if baml else []
        self.clients = {
            start: _client(block, start)
            for start, end in zip(self.blocks, [*self.blocks[1:], len(self.text)], strict=False)
            if (block := self.text[start:end]).lstrip().startswith("client")
        }

    @cached_property
    def signs(self) -> frozenset[str]:
        return _signs(self.text)

    def mentions(self) -> Iterator[Mention]:
        line, line_start, counted = 1, 0, 0
        for found in self._found():
            line += self.text.count("\n", counted, found.offset)
            line_start = self.text.rfind("\n", counted, found.offset) + 1 or line_start
            counted = found.offset
            before = self.text[max(line_start, counted - _REACH) : counted]
            nearby = before + self.text[counted : counted + _REACH].partition("\n")[0]
            commented = counted - line_start <= _REACH and _COMMENT.match(before)
            if _IGNORE not in nearby and not commented:
                yield self._mention(found, line, counted - line_start + 1, before)

    def _found(self) -> list[Found]:
        offsets = (offset for client in self.clients.values() for offset in client.models)
        given = (self.finder.given(self.text, offset) for offset in offsets)
        found = [each for each in given if each and not each.model.startswith("env.")]
        found += self.finder.find(self.text, anywhere=not self.prose)
        # Where an id was found in several ways, the last is the one that read its prefixes best.
        return sorted({each.end: each for each in found}.values(), key=lambda each: each.offset)

    def _mention(self, found: Found, line: int, column: int, before: str) -> Mention:
        block = bisect_right(self.blocks, found.offset) - 1
        client = self.clients.get(self.blocks[block]) if block >= 0 else None
        if client:
            provider = client.provider or found.provider
            return Mention(found.model, line, column, provider, client.signs)
        return Mention(found.model, line, column, found.provider, _open_calls(before), self.signs)
