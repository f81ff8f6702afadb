"""Tells model ids from other words: by the table, by a vendor's naming, or by their position."""

import re
from collections.abc import Iterator, Set
from typing import NamedTuple

import re2

from noworse.harness.scan.listings import listings, maker, providers, table_provider
from noworse.harness.spec.catalog import Listing, table

# Retired models drop out of the table, so these must not depend on it.
_FAMILIES = "|".join(
    (
        r"(?:ft:)?gpt-(?:[3-9]|\d\d|oss-|audio|realtime|image-)",
        r"chatgpt-\d|o[1-9]-(?:mini|pro|preview|deep|20\d\d-)",
        r"(?:text|code)-(?:davinci|curie|babbage|ada|cushman|moderation)-|text-embedding-\w",
        r"(?:text|chat|code|codechat)-bison|textembedding-gecko|dall-e-\d",
        r"claude-(?:v?\d|instant|(?:opus|sonnet|haiku|fable|mythos)-(?:\d|latest))",
        r"gemini-(?:\d|pro\b|ultra|flash|exp-|embedding)|grok-(?:\d|beta|vision|code)",
        r"(?:open-)?(?:mistral|mixtral|ministral|magistral|codestral|devstral|pixtral)"
        r"-(?:\d|tiny|small|medium|large|nemo|saba|latest)",
        r"command-(?:r\b|r7b|a-\d|light|nightly)|deepseek-(?:[rv]\d|chat|coder|reasoner)",
        r"sonar-(?:pro\b|reasoning|deep-research|small|medium|large|huge)",
        r"(?:[Mm]eta-)?(?:[Ll]lama|[Qq]wen|[Gg]emma)-?\d[\w.-]*?[-:]\d+[Bb]\b",
        r"(?:(?:us|eu|apac|au|jp|global|us-gov)\.)?(?:anthropic\.claude-|amazon\.(?:titan|nova)-"
        r"|meta\.llama\d|mistral\.mi[sx]tral-|cohere\.(?:command|embed)-|ai21\.(?:j2|jamba)-)",
    )
)
_FAMILY = re.compile(_FAMILIES)
_SHORT = re.compile(r"o[134]")
_TAIL = r"[\w.:@-]*"
_TOKEN = re.compile(r"[\w.:@/-]*", re.ASCII)
_KEY = r"(?i:model(?:[_-]?(?:name|id))?|deployment[_-]?(?:name|id)|azure_deployment)"
# RE2 takes linear time on any text, and reads several times as fast as `re` does.
_POSITION = re2.compile(
    _KEY
    + r"""(?:\\?["']\]?)?(?:(?:: *\w+ *=| *(?:[:=]=?|,)|\(|) *\\?["'`]| *[:=] *|[ ]+)"""
    + r"[A-Za-z][\w./:@-]*"
)
_ABOUT_LLMS = re2.compile(
    r"(?i)openai|anthropic|llm|ollama|bedrock|vertex_?ai|completions|max_tokens|langchain"
    r"|perplexity"
)
_SECRET = re.compile(r"(?:^|[-_.:@/])(?:(?:sk|gsk|hf|pk|rk|AIza|AKIA)[-_]|[A-Za-z0-9]{20})")
_FILE_NAME = re.compile(r"\.(?:[a-z]{2,11}|mp[34]|h5)$")
_VERSIONED = re.compile(r"[a-z][a-z0-9.]*[-:].*\d|[a-z]+\d[\d.]*[-:]", re.IGNORECASE)
_COMPOUND = re.compile(r"(?!model-|chat-)\w+[-.@][\w.:@-]+")
"""`model-router` and `chat-latest` are ids, but could name anything."""
_LONGEST_ID = 200
_OPENING = 8


class Found(NamedTuple):
    offset: int
    model: str
    provider: str | None
    """Set where a prefix names it, as in `azure/gpt-4o`."""

    @property
    def end(self) -> int:
        return self.offset + len(self.model)


class Finder:
    def __init__(self, declared: Set[str]) -> None:
        """`declared` holds the ids under the spec's `models:`."""
        self.known = listings().keys() | declared
        language = {name for name, rows in listings().items() if any(map(_is_text, rows.values()))}
        # A model of any kind can shut down, and one without a version can too.
        dated = {name for name in listings() if _has_date(name)}
        self.plausible = language | dated | declared
        ends = {name.rpartition("/")[2] for name in self.plausible}
        self.distinct = {name for name in ends if _VERSIONED.match(name)}
        self.distinct |= {name for name in dated if _COMPOUND.fullmatch(name)}
        openings = "|".join(sorted({re.escape(name[:_OPENING]) for name in self.distinct}))
        self.words = re2.compile(
            rf"""(?:^|[^\w.-]|:-)(?:(?:{_FAMILIES}|{openings}){_TAIL}|o\d\\?["'])""", _options()
        )

    def find(self, text: str, *, anywhere: bool) -> list[Found]:
        """Ids given as a model, and with `anywhere` also those that could be nothing else."""
        return [*self._positioned(text), *(self._named(text) if anywhere else ())]

    def given(self, text: str, offset: int) -> Found | None:
        """The value at `offset`, where a model id is certain to stand."""
        value = _TOKEN.match(text, offset, offset + _LONGEST_ID)
        assert value
        provider, model = self._without_provider(_trim(value[0]))
        return Found(text.index(model, offset), model, provider) if model else None

    def _named(self, text: str) -> Iterator[Found]:
        for match in self.words.finditer(text):
            word = re.sub(r"^(:-|\W)", "", match[0])
            offset = match.end() - len(word)
            name = _trim(word[:_LONGEST_ID].rstrip("\\\"'"))
            before = text[max(0, offset - _LONGEST_ID) : offset]
            if self._is_id(name, before) and not _is_pattern(text, offset + len(name)):
                yield self._qualified(name, offset, before)

    def _is_id(self, name: str, before: str) -> bool:
        if _SHORT.fullmatch(name):
            line = before.rpartition("\n")[2].lower()
            return line.endswith(('"', "'", "/")) and bool(re.search("model|llm|openai|gpt", line))
        return self._is_distinct(name)

    def _is_distinct(self, name: str) -> bool:
        return name in self.distinct or bool(_FAMILY.match(name) and not _FILE_NAME.search(name))

    def _qualified(self, name: str, offset: int, before: str) -> Found:
        """With the provider and the owner that stand before it, but no other part of a path."""
        lead = _TOKEN.match(before[::-1])
        path = lead[0][::-1] if lead else ""
        provider, model = self._without_provider(path + name)
        if model not in self.known:
            owner = re.fullmatch(r"(?!models/)[\w-]+/", model.removesuffix(name))
            model = model if owner and not maker(name) and not _SECRET.search(model) else name
        return Found(offset + len(name) - len(model), model, provider)

    def _without_provider(self, value: str) -> tuple[str | None, str]:
        """`openai/gpt-4o`, or `openai:gpt-4o` as LangChain and Pydantic AI write it."""
        prefix = re.match(r"([\w-]+)[/:](?=[A-Za-z@])", value)
        if not prefix or (provider := table_provider(prefix[1])) not in providers():
            return None, value.removeprefix("models/")
        model = value[prefix.end() :]
        # In `openai/gpt-oss-20b` the prefix is the owner of weights that others serve.
        if value in self.known and provider not in listings().get(model, ()) and not maker(model):
            return None, value
        return provider, model

    def _positioned(self, text: str) -> Iterator[Found]:
        about_llms = None
        for match in _POSITION.finditer(text):
            offset, quoted = _value_offset(match[0])
            found = self.given(text, match.start() + offset)
            if found is None or not _stands_alone(text, match.end(), quoted):
                continue
            if about_llms is None:
                about_llms = bool(_ABOUT_LLMS.search(text))
            if self._fits(found, quoted, about_llms):
                yield found

    def _fits(self, found: Found, quoted: bool, about_llms: bool) -> bool:
        """Cars, phones and database tables have models too."""
        model = found.model
        if self._is_distinct(model) or _SHORT.fullmatch(model):
            return True
        if model in self.plausible:
            return bool(found.provider) or "-" in model or (quoted and about_llms)
        if _FILE_NAME.search(model) or "//" in model or not re.search(r"\d", model):
            return False
        if about_llms or found.provider:
            return "-" in model or (quoted and "_" not in model)
        return model.islower() and model.count("-") >= 2


def _options() -> re2.Options:
    options = re2.Options()
    # With the default, the automaton for so many openings does not fit and is rebuilt as it runs.
    options.max_mem = 64 << 20
    return options


def _is_text(row: Listing) -> bool:
    return row.get("mode") in ("chat", "responses", "completion", "embedding", None)


def _has_date(name: str) -> bool:
    rows = listings()[name].values()
    return any("deprecation_date" in table().get(row.get("alias_of", ""), row) for row in rows)


def _trim(word: str) -> str:
    """Without closing punctuation, Gemini's `:method`, or anything that looks like a key."""
    word = re.sub(r":(stream|generate|count|embed|batch|predict|raw)\w*$", "", word)
    secret = _SECRET.search(word)
    return (word[: secret.start()] if secret else word).rstrip(".:@/-_")


def _is_pattern(text: str, end: int) -> bool:
    """Whether this is only the start of ids, as in `gpt-4-*` or `f"gpt-4{suffix}"`."""
    return text.startswith(("-", "_", "*", "{", "${", ".*", ".{"), end) and not _SECRET.match(
        text[end : end + 30]
    )


def _value_offset(assignment: str) -> tuple[int, bool]:
    if quote := re.search(r"""["'`](?=[A-Za-z][\w./:@-]*$)""", assignment):
        return quote.end(), True
    separator = re.search(r"[:= ]+", assignment)
    assert separator
    return separator.end(), False


def _stands_alone(text: str, end: int, quoted: bool) -> bool:
    """Whether the value is the whole of its quotes, or ends as a setting or an argument does."""
    rest = text[end : end + 3]
    return bool(re.match(r"""\\?["'`]""" if quoted else r"""$|\n|[,}"']| +(#|--|\\|\n|})""", rest))
