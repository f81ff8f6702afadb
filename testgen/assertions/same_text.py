"""When two texts are the same: in any Unicode form, and under `loose` in any typography."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import combinations, pairwise
from unicodedata import combining, normalize

WHITESPACE = (
    "\t\n\v\f\r \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)
"""What BAML's `trim` removes. Python's `strip` takes four control characters more."""

INVISIBLE = "\xad\u200b\u2060\ufeff"
_LIGATURES, _OTHER_WIDTHS = range(0xFB00, 0xFB07), range(0xFF01, 0xFFA0)
# Not all of Unicode's compatibility forms: those would make 10² the same as 102.
_TYPOGRAPHY = {
    **{code: normalize("NFKD", chr(code)) for code in (*_LIGATURES, *_OTHER_WIDTHS, ord("…"))},
    **dict.fromkeys(map(ord, "\u2018\u2019\u201a\u201b\u2039\u203a\u02bc"), "'"),
    **dict.fromkeys(map(ord, "\u201c\u201d\u201e\u201f\xab\xbb"), '"'),
    **dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2014\u2015\u2212"), "-"),
    **dict.fromkeys(map(ord, WHITESPACE + INVISIBLE), ""),
    ord("\N{GREEK SMALL LETTER FINAL SIGMA}"): "\N{GREEK SMALL LETTER SIGMA}",
}
_LAST_THAT_DECOMPOSES = 0x2FA1D
_LONGEST_DECOMPOSITION = 4


def composed(text: str) -> str:
    return normalize("NFC", text)


def decomposed(text: str) -> str:
    return normalize("NFD", text)


def trimmed(text: str) -> str:
    return composed(text.strip(WHITESPACE))


def loosened(text: str) -> str:
    return composed(decomposed(text.lower()).translate(_TYPOGRAPHY))


def spellings(text: str) -> list[str]:
    """The text as it is, and in each of Unicode's two normal forms."""
    return list(dict.fromkeys((text, composed(text), decomposed(text))))


def replacements(text: str, loose: bool) -> list[tuple[str, str]]:
    """What takes each spelling of this decomposed text to the text itself, in this order.

    It serves where nothing can normalize, as in a BAML assertion. Under `loose`, letter case,
    white space and invisible characters must be gone already.
    """
    sources = _sources(loose)
    found = [
        (source, piece) for piece in sorted(_pieces(text)) for source in sources.get(piece, ())
    ]
    swaps = [
        (late + early, early + late)
        for _, marks in _letters(text)
        for early, late in combinations(marks, 2)
        if combining(early) < combining(late)
    ]
    return list(dict.fromkeys(found + swaps))


def _pieces(text: str) -> set[str]:
    """Each part of the text that one character could stand for."""
    sizes = range(_LONGEST_DECOMPOSITION + 1)
    runs = {text[start : start + size] for start in range(len(text) + 1) for size in sizes}
    return runs | {letter + mark for letter, marks in _letters(text) for mark in marks}


def _letters(text: str) -> Iterator[tuple[str, str]]:
    """Each letter, with the marks on it."""
    starts = [place for place, character in enumerate(text) if not combining(character)]
    return ((text[start], text[start + 1 : end]) for start, end in pairwise([*starts, len(text)]))


@cache
def _sources(loose: bool) -> dict[str, list[str]]:
    """For a decomposed text, the single characters that are the same text."""
    found = defaultdict(list)
    for code in range(0x80, _LAST_THAT_DECOMPOSES + 1):
        character = chr(code)
        plain = decomposed(character)
        if loose:
            if character in WHITESPACE + INVISIBLE or character != character.lower():
                continue
            plain = plain.translate(_TYPOGRAPHY)
        if plain != character:
            found[plain].append(character)
    return found
