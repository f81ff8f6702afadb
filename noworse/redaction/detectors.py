"""Where a text holds personal data or a secret.

One RE2 pass says which patterns occur at all, so ordinary text costs next to nothing. Only those
then run in `re`, which can look behind. No pattern may backtrack far.
"""

import ipaddress
import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

import re2

from noworse.core.errors import InputError

_ALNUM = "[A-Za-z0-9]"

_PERSON_LABELS = ("PERSON", "PER")
_NOT_NEEDED = ("tagger", "morphologizer", "parser", "attribute_ruler", "lemmatizer")
_NAME_KEY = re.compile(r"(first|middle|last|given|family|sur|full|customer)[ _-]?name", re.I)
_WORD = re.compile(r"[^\W\d_]{2,}")
_PIECE = re.compile(r".{1,20000}(?:\s|\Z)|.{20000}", re.DOTALL)
"""spaCy's memory grows with the length of a text, so a long one goes in pieces."""


class Find(NamedTuple):
    start: int
    end: int
    kind: str
    by_context: bool = False
    """Known only by a label or a model, so the same text elsewhere would not be noticed."""


class _Detector(NamedTuple):
    kind: str
    pattern: str
    """Its group, if it has one, is the value and the rest is a label."""
    valid_part: Callable[[str], str] = str
    not_after: tuple[str, ...] = (_ALNUM,)


def digits_of(text: str) -> str:
    return "".join(filter(str.isdecimal, text))


def luhn_sum(digits: str) -> int:
    doubled = (sum(divmod(int(digit) * 2, 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10


def iban_remainder(iban: str) -> int:
    return int("".join(str(int(c, 36)) for c in iban[4:] + iban[:4] if c.isalnum())) % 97


def _card(text: str) -> str:
    return text if luhn_sum(digits_of(text)) == 0 else ""


def _iban(text: str) -> str:
    """A word that follows it, such as `EUR`, looks like one more group."""
    while len(text) >= 15 and iban_remainder(text) != 1:
        text = text.rpartition(" ")[0]
    return text if len(text) >= 15 else ""


def _address(text: str) -> str:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return ""
    # `a::b` and `[1::2]` are valid addresses, but are nearly always code.
    return text if len(text) >= 7 and digits_of(text) else ""


def _digits(fewest: int, unless: str = "$^") -> Callable[[str], str]:
    other_thing = re.compile(unless).match
    return lambda text: text if len(digits_of(text)) >= fewest and not other_thing(text) else ""


def _no_word(text: str) -> str:
    return "" if text.isalpha() and text[1:].islower() else text


_LETTER = "A-Za-z0-9\u00c0-\u04ff"
_SPACE = " \u00a0\u202f"
_GAP = f"[{_SPACE}.-]"
_DATE = r"(\d\d?[./-]\d\d?[./-](19|20)\d\d|(19|20)\d\d[./-]\d\d?[./-]\d\d?|\d\d/\d\d/\d\d)( |$)"
_NUMBER = rf"\(?\+?\d(?:[{_SPACE}()./-]{{0,2}}\d){{2,22}}"
_CODE = rf"[A-Z]{{0,5}}-?{_NUMBER}[A-Z0-9]{{0,9}}"
_PASSWORD = r"""[^\s"'`]{3,200}[^\s"'`.,;)]"""
_LABELS = {
    "secret": r"pass(?:word|wd|phrase|code)|pwd|secret(?:[ _-]?access)?(?:[ _-]?key)?"
    r"|(?:api|access|private)[ _-]?key|(?:api|access|auth|refresh|session)[ _-]?token",
    "pin": r"pin(?:[ _]code)?|cvv2?|cvc|security[ _]code",
    "phone": r"(?:tele|cell|mobile)?phone|telefon|tel|mobile|cell|fax|whatsapp"
    r"|(?:call|text|reach) me (?:at|on)|my number",
    "card": r"(?:credit|debit)?card|visa|mastercard|amex",
    "bank": r"account|acct|routing|aba|sort[ _]?code|bsb|iban|konto(?:nummer)?",
    "id": r"ssn|social[ _]security|national[ _](?:id|insurance)|passport|tax[ _]?id|i?tin|nhs"
    r"|aadhaar|bsn|pesel|cpf|steuer-?id|(?:driver'?s?|driving)[ _]licen[cs]e",
}
_SUFFIX = r"(?:[ _-]?(?:number|num|no|nr))?"
_KEY = re.compile(
    "(?:.*_)?(?:" + "|".join(f"(?P<{k}>{v})" for k, v in _LABELS.items()) + f"){_SUFFIX}s?", re.I
)
_FEWEST_DIGITS = {"secret": 0, "pin": 3, "phone": 7, "card": 12, "bank": 6, "id": 6}


def _labelled(kind: str, value: str = _NUMBER) -> _Detector:
    pattern = rf"""(?i:(?:{_LABELS[kind]}){_SUFFIX}(?: is)?)[ \t.:=#"']{{1,5}}({value})\b"""
    return _Detector(kind, pattern, _digits(_FEWEST_DIGITS[kind], _DATE), ("[A-Za-z]",))


# Of two finds that start at one place and are equally long, the earlier in this list counts.
_DETECTORS = (
    _Detector("secret", r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----\s?([A-Za-z0-9+/=\s\\]{16,})"),
    _Detector(
        "token",
        r"(?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|gsk_|xai-|npm_|pypi-|whsec_"
        r"|AIza|ya29\.|SG\.|eyJ)[\w-]{10,}(?:\.[\w-]{10,}){0,2}",
        lambda text: text if len(text) >= 16 and (digits_of(text) or len(text) >= 24) else "",
        (_ALNUM, "[_-]"),
    ),
    _Detector("token", r"A[KS]IA[A-Z0-9]{16}\b"),
    _Detector("secret", r"(?:[Bb]earer|Authorization: Basic) ([\w.~+/=-]{11,}[\w=])", _no_word),
    _Detector("secret", r"://[^\s/:@]{0,100}:([^\s/@]{1,200})@", not_after=()),
    _Detector("secret", rf"""(?i:{_LABELS["secret"]})["']? ?[:=] ?["']?({_PASSWORD})"""),
    _Detector("secret", rf"""(?i:(?:{_LABELS["secret"]}) is):? ["']?({_PASSWORD})""", _no_word),
    _Detector(
        "email",
        rf"[{_LETTER}_][{_LETTER}._%+'-]{{0,63}}@(?:[{_LETTER}-]+\.)+[A-Za-z]{{2,24}}",
        not_after=(f"[{_LETTER}_]",),
    ),
    _Detector("iban", r"(?i:[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?)\b", _iban),
    _Detector(
        "card",
        rf"[2-6]\d{{3}}(?:\d{{9,15}}|(?:{_GAP}\d{{4}}){{3}}|{_GAP}\d{{6}}{_GAP}\d{{4,5}})\b",
        _card,
        (_ALNUM, r"\d\."),
    ),
    _Detector(
        "id",
        r"(?:\d{3}-\d\d-\d{4}|\d{3} \d\d \d{4}"  # United States
        r"|[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]"  # United Kingdom
        r"|[XYZ0-9]\d{7}-?[A-HJ-NP-TV-Z]"  # Spain
        r"|[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]"  # Italy
        r"|[12] \d\d \d\d \d\d \d{3} \d{3}(?: \d\d)?"  # France
        r"|\d{3}\.\d{3}\.\d{3}-\d\d"  # Brazil
        r"|[A-Z]{5}\d{4}[A-Z])\b",  # India
        not_after=(_ALNUM, r"\w-"),
    ),
    _Detector("ip", r"\d{1,3}(?:\.\d{1,3}){3}\b", _address, (_ALNUM, r"\d\.")),
    _Detector(
        "ip",
        r"(?i:(?:(?:[0-9a-f]{1,4}:){7}|(?:[0-9a-f]{1,4}:){1,6}:(?:[0-9a-f]{1,4}:){0,5})"
        r"[0-9a-f]{1,4})\b",
        _address,
    ),
    _Detector(
        "phone", rf"\+\d(?:[{_SPACE}()./-]{{0,2}}\d){{7,14}}\b", _digits(8, r"\+\d+\.\d{1,6}$")
    ),
    _Detector(
        "phone",
        rf"(?:1{_GAP})?(?:\(\d{{3}}\){_GAP}?|\d{{3}}{_GAP})\d{{3}}{_GAP}\d{{4}}\b",
        not_after=(_ALNUM, r"\w-"),
    ),
    _Detector(
        "phone",
        rf"(?:\(0\d{{1,4}}\) ?|0[1-9]\d{{0,3}}[ ./-])\d{{2,8}}(?:{_GAP}\d{{2,5}}){{0,3}}\b",
        _digits(10, _DATE),
        (_ALNUM, r"\w[-./:]"),
    ),
    *(_labelled(kind) for kind in ("pin", "phone", "card")),
    *(_labelled(kind, _CODE) for kind in ("bank", "id")),
)


@cache
def _exact(detector: _Detector) -> re.Pattern[str]:
    guards = "".join(f"(?<!{before})" for before in detector.not_after)
    return re.compile(guards + detector.pattern, re.ASCII)


@cache
def _prefilter() -> Any:
    options = re2.Options()
    options.max_mem = 64 << 20
    patterns = re2.Set.SearchSet(options)
    for detector in _DETECTORS:
        patterns.Add(detector.pattern)
    patterns.Compile()
    return patterns


def detect(text: str) -> Iterator[Find]:
    for index in sorted(_prefilter().Match(text.encode(errors="replace")) or ()):
        pattern = _exact(detector := _DETECTORS[index])
        position = 0
        while found := pattern.search(text, position):
            start = found.start(pattern.groups)
            value = detector.valid_part(found[pattern.groups])
            if value:
                yield Find(start, start + len(value), detector.kind, bool(pattern.groups))
            # What failed its check may overlap the real thing.
            position = start + len(value) if value else found.start() + 1


@lru_cache(maxsize=4096)
def kind_of_key(key: str) -> str | None:
    """What a field holds, if its name says so: `phone_number`, `apiKey`."""
    found = _KEY.fullmatch(re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", key[-40:]))
    return found.lastgroup if found else None


def fits(kind: str, text: str) -> bool:
    """Whether the whole value of a field can be what its name says, unlike `account: savings`."""
    if kind == "secret":
        return bool(text.strip())
    is_code = re.fullmatch(r"[A-Z0-9 ()+./-]{3,40}", text)
    return bool(is_code) and len(digits_of(text)) >= _FEWEST_DIGITS[kind]


class NameDetector:
    """People's names, found by a spaCy pipeline of the user's choice."""

    def __init__(self, pipeline: str) -> None:
        try:
            import spacy

            self._pipeline = spacy.load(pipeline, exclude=_NOT_NEEDED)
        except (ImportError, OSError):
            raise InputError(
                f"Names cannot be redacted: the spaCy pipeline `{pipeline}` is not installed.",
                "Run `pip install 'PATH[names]'`, where PATH is your checkout of noworse, "
                f"and `python -m spacy download {pipeline}`.",
            ) from None
        self.finds = lru_cache(maxsize=1024)(self._finds)

    def _finds(self, text: str) -> list[Find]:
        finds: list[Find] = []
        # The zone frees each new word afterwards, so that memory stays flat.
        with self._pipeline.memory_zone():
            for piece in _PIECE.finditer(text):
                for entity in self._pipeline(piece[0]).ents:
                    if entity.label_ in _PERSON_LABELS:
                        start = piece.start() + entity.start_char
                        finds += name_words(text, start, start + len(entity.text))
        return finds


def name_words(text: str, start: int, end: int) -> Iterator[Find]:
    """Word by word, so that a surname alone gets the stand-in that it has in the full name."""
    return (Find(*word.span(), "name", True) for word in _WORD.finditer(text, start, end))


def is_name_key(key: str) -> bool:
    return bool(_NAME_KEY.fullmatch(key))
