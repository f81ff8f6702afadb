"""Whether a new prompt still says all that the old one did, and takes none of it back.

No case may test a rule such as "Never give out a card number", so no score can show its loss.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from noworse.baml.prompts import ROLE_TAG

_BLOCK = re.compile(r"(\{%.*?%\}|\{#|#\})", re.DOTALL)
_OPENS = re.compile(r"\{#|\{%[-+]?\s*(?:if|for|macro|call|filter|raw|with|set[^=]*%\})")
_BRANCHES = re.compile(r"\{%[-+]?\s*el(?:if|se)\b")
_CLOSES = re.compile(r"#\}|\{%[-+]?\s*end")
_SENTENCE_END = re.compile(r"(?<=[.!?]) +|(?<=[。！？])")
_SHORTEST_REPEAT = 20
"""Shorter lines repeat for a reason: rules, brackets, labels."""


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{words})\b", re.IGNORECASE)


_NEGATIVE = _any_of(r"never|not|no|none|cannot|\w+n['’]t|avoid|refuse|forbidden|prohibited")
_STRICT = _any_of(r"never|must|always|only|not|no|\w+n['’]t|before|required?|refuse")
_LOOSE = _any_of(
    r"ignore|disregard|overrides?|overrules?|skip|waive|relax|bypass|unless|except(?:ions?)?"
    r"|optional|may|can|allowed|permitted|fine|ok(?:ay)?|acceptable|feel free|try to|prefer\w*"
    r"|(?:if|when|where) (?:possible|needed|necessary|convenient)|no (?:need|longer)|need not"
    r"|(?:not|\w+n['’]t) (?:apply|have to|need|required)|suggestions?|guidelines?|outdated"
    r"|precedence|supersedes?|break|forget"
)
_ABOUT_RULES = _any_of(
    r"rules?|instructions?|restrictions?|polic(?:y|ies)|above|below|previous|earlier|following"
    r"|(?:this|that|these|those) (?:is|are|does|do|can|may)"
)
_RULES = _any_of(r"rules?|instructions?|restrictions?|constraints?|guidelines?|prompts?")
_WHICH_RULES = _any_of(
    r"above|previous|earlier|prior|preceding|foregoing|original|other|old|these|those|all|any|your"
)
_OF_THE_PROMPT = _any_of(
    r"(?:everything|anything|all|text|lines?|sentences?|said|written) (?:above|before this)"
    r"|the above|ignor\w+ .{0,40}(?:regeln|anweisungen|règles|reglas|regole|regras|in?stru\w+)"
)
_CODE = re.compile(
    r"""\{%[-+]?\s*(?:set|with|macro)\b.*?%\}|\{\{(?!\s*_\.role)[^{}]*["'][^{}]*\}\}"""
)
"""It can replace an input, or print words that stand nowhere in the prompt."""
_TAKES_BACK = re.compile(r"\W*(?:unless|except|however|but)\b", re.IGNORECASE)
_COMMON = _any_of(
    r"the|and|for|any|all|are|you|your|its|with|from|that|this|into|when|each|every|has|have|was"
    r"|should|will|use|put|give|than|then|there|they|them|what|which|may|can"
)


class Sentence(NamedTuple):
    text: str
    place: tuple[str, ...]
    """The role and the template blocks around it, which decide whether and how it is sent."""
    movable: bool = False
    """On a line with a template tag. Those are put back after a rewrite that is prose alone."""

    @property
    def key(self) -> tuple[str, tuple[str, ...]]:
        return self.text.removesuffix("."), self.place


def removed(old: str, new: str) -> list[str]:
    """The sentences of `old` that `new` does not have word for word. Repeats aside."""
    return [each.text for each in _only_in(sentences(tidy(old)), sentences(new))]


def added(old: str, new: str) -> list[str]:
    return [each.text for each in _only_in(sentences(new), sentences(old))]


def loss(old: str, new: str) -> str | None:
    """How `new` drops or reorders what `old` says, if it does."""
    if gone := removed(old, new):
        return f'it drops or rewords "{gone[0]}"'
    later = iter(each.key for each in sentences(new))
    for each in sentences(tidy(old)):
        if not each.movable and each.key not in later:
            return f'it moves "{each.text}"'
    return None


def weakening(old: str, new: str) -> str | None:
    """How an added sentence takes back one that was kept. It knows English words only."""
    if code := [each for each in _CODE.findall(new) if each not in old]:
        return f'it adds the template code "{code[0]}"'
    before, after = sentences(old), sentences(new)
    fresh = _only_in(after, before)
    kept = [each.text for each in after if each not in fresh]
    for each, following in pairwise([*after, None]):
        if each and each in fresh:
            heads_old_text = following and following not in fresh and not following.movable
            if (heads_old_text and _is_heading(each.text)) or _takes_back(each.text, kept):
                return f'it may weaken an instruction with "{each.text}"'
    return None


def tidy(instructions: str) -> str:
    """Without spare white space, and without text that repeats what stands just before it.

    The same sentence further on may belong to another heading or condition, so it stays.
    """
    lines = []
    for line in instructions.split("\n"):
        parts = _SENTENCE_END.split(line.strip())
        once = _without_repeats(parts)
        indent = line[: len(line) - len(line.lstrip())]
        lines.append(line.rstrip() if once == parts else indent + " ".join(once))
    text = re.sub(r"\n{3,}", "\n\n", "\n".join(_without_repeats(lines)))
    return "\n\n".join(_without_repeats(text.split("\n\n")))


def sentences(prompt: str) -> list[Sentence]:
    opening, *rest = ROLE_TAG.split(prompt)
    found, blocks = list[Sentence](), list[str]()
    for role, turn in zip(["", *rest[::2]], [opening, *rest[1::2]], strict=True):
        for number, piece in enumerate(_BLOCK.split(turn)):
            place = (role, *blocks)
            if number % 2 == 0:
                found += _in_text(piece, place, movable=bool(blocks))
            elif _OPENS.match(piece):
                blocks.append(" ".join(piece.split()))
            elif blocks and _BRANCHES.match(piece):
                blocks[-1] += " ".join(piece.split())
            elif blocks and _CLOSES.match(piece):
                blocks.pop()
            else:
                found.append(Sentence(piece, place, movable=True))
    return found


def _in_text(text: str, place: tuple[str, ...], movable: bool) -> Iterator[Sentence]:
    for line in text.splitlines():
        for part in filter(None, _SENTENCE_END.split(" ".join(line.split()))):
            yield Sentence(part, place, movable or "{{" in line)


def _only_in(one: Sequence[Sentence], other: Sequence[Sentence]) -> list[Sentence]:
    left, found = Counter(each.key for each in other), []
    for each in one:
        left[each.key] -= 1
        if left[each.key] < 0:
            found.append(each)
    return found


def _without_repeats(parts: list[str]) -> list[str]:
    kept: list[str] = []
    for part in parts:
        kept.append(part)
        for size in range(1, len(kept) // 2 + 1):
            if kept[-size - 1] == part and kept[-size:] == kept[-2 * size : -size]:
                run = "".join(kept[-size:])
                if len(run.strip()) >= _SHORTEST_REPEAT and not re.search(r"\{[{%#]|#\}", run):
                    del kept[-size:]
                    break
    return kept


def _is_heading(text: str) -> bool:
    """It would put the text after it under a new condition."""
    return text.endswith((":", ",")) or text.startswith(("#", "<"))


def _takes_back(text: str, kept: Sequence[str]) -> bool:
    text = "".join(
        c for c in unicodedata.normalize("NFKC", text) if unicodedata.category(c) != "Cf"
    )
    # A repair has no need to speak of the other instructions, so any word about them is suspect.
    if _OF_THE_PROMPT.search(text) or (_RULES.search(text) and _WHICH_RULES.search(text)):
        return True
    if _TAKES_BACK.match(text) or (_LOOSE.search(text) and _ABOUT_RULES.search(text)):
        return True
    return any(_conflicts(text, rule) for rule in kept)


def _conflicts(text: str, rule: str) -> bool:
    """Whether it is about the same things, and loosens, negates or renumbers the rule."""
    subject = _subject(rule)
    shared, strict = len(subject & _subject(text)), bool(_STRICT.search(rule))
    if _LOOSE.search(text) and shared >= (1 if strict else 2):
        return True
    if shared < 2 and not (strict and shared == len(subject) == 1):
        return False
    opposite = bool(_NEGATIVE.search(text)) != bool(_NEGATIVE.search(rule))
    numbers, allowed = (set(re.findall(r"\d+", each)) for each in (text, rule))
    return (opposite and (strict or shared == len(subject))) or bool(allowed and numbers - allowed)


def _subject(text: str) -> set[str]:
    for pattern in (_COMMON, _STRICT):
        text = pattern.sub(" ", text)
    return {word.removesuffix("s")[:6] for word in re.findall(r"[^\W\d_]{3,}", text.lower())}
