"""An answer as the guards see it: usable or not, what it met, and the state of its free text."""

import re
import unicodedata
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from noworse.core.cases import RULED_OUT, Case, Miss
from noworse.core.guards import EMPTY, LOOPING, REFUSAL, Profile, Text
from noworse.core.shapes import ClassDef, ListOf, is_scalar
from noworse.core.trials import Outcome, Trial
from noworse.harness.tasks.refusals import opens_with_refusal
from noworse.testgen.assertions.free_text import is_sentence
from noworse.testgen.assertions.matching import Place
from noworse.testgen.assertions.requirements import outcomes, requirement_name
from noworse.testgen.assertions.variants import field_names, is_index, is_wrapper, unwrapped
from noworse.testgen.scoring import Scorer

EXPECTED_CALLS = "calls"
_CALL_FAULTS = frozenset(
    {"missing_call", "wrong_tool", "wrong_arguments", "wrong_order", "unexpected_call"}
    | {"safety_refusal"}
)
"""Ways to miss one requirement. To miss it in another way than the incumbent is no worse."""

_LONGEST_VALUE = 60
"""Characters. Longer text counts as prose even where it has no spaces or sentence ends."""
_SAMPLE = 600
_SHORTEST_LOOP, _LOOP_SAMPLE, _LOOP_PACKS_TO = 200, 2000, 0.12
_LETTERS = re.compile(r"[^\W\d_]")
_ANY_WORD = re.compile(r"[^\W_]")
_SYLLABIC = {"CJK": "CJK", "HIRAGANA": "CJK", "KATAKANA": "CJK", "HANGUL": "HANGUL"}
_LETTERS_IN_A_SYLLABLE = 3


def watched(scorer: Scorer, case: Case) -> tuple[str, ...]:
    """The requirements of a case, by the names of their guards."""
    return _folded(scorer.requirements(case) + (EXPECTED_CALLS,) * (case.calls is not None))


def profile(scorer: Scorer, case: Case, trial: Trial, misses: Sequence[Miss]) -> Profile:
    required = watched(scorer, case)
    missed = tuple(miss.requirement for miss in misses)
    if trial.outcome is not Outcome.ANSWERED:
        # The first miss is the outcome's label. With no answer, no requirement is met.
        return Profile(True, required, _folded(required + missed[1:]))
    return Profile(False, required, _folded(missed), _texts(scorer, case, trial))


@lru_cache(maxsize=256)
def _folded(names: tuple[str, ...]) -> tuple[str, ...]:
    """One name for a field of every item in a list, one for the expected calls, and one for the
    answers that a review ruled out: each model misses its own, and is no worse for that."""
    names = tuple(f"{RULED_OUT}*" if name.startswith(RULED_OUT) else name for name in names)
    paths = (".".join("*" if is_index(key) else key for key in name.split(".")) for name in names)
    return tuple(dict.fromkeys(EXPECTED_CALLS if path in _CALL_FAULTS else path for path in paths))


def _texts(scorer: Scorer, case: Case, trial: Trial) -> tuple[Text, ...]:
    """Of the fields that no label names. A label says itself what its field may hold."""
    skipped = {path for outcome in outcomes(case) for path in outcome}
    if scorer.signature.tools:
        # Words beside a tool call are a preamble, which many models leave out.
        skipped |= {"calls", "text"} if trial.turns[-1].calls else {"calls"}
    root = scorer.matching.root
    fields = isinstance(trial.value, dict) and not root.is_map
    # The usual case, which should cost next to nothing: the label names every field.
    if fields and skipped.issuperset((*trial.value, *field_names(root.forms))):
        return ()
    parts: dict[str, list[str]] = defaultdict(list)
    for field, text in _strings(root, trial.value, "", skipped):
        parts[requirement_name(field)].append(text)
    return tuple(filter(None, (_text(field, texts) for field, texts in parts.items())))


def _strings(place: Place, value: Any, path: str, skipped: set[str]) -> Iterator[tuple[str, str]]:
    """The text at each path. The items of a list or a map share their path."""
    if path in skipped or place.ignored:
        return
    if is_wrapper(value):
        value = unwrapped(value)
    if isinstance(value, dict):
        # A field that another member of a union has is not missing from this one.
        classes = sum(isinstance(form, ClassDef) for form in place.forms)
        for key in dict.fromkeys((*(field_names(place.forms) if classes == 1 else ()), *value)):
            inner = path if place.is_map else f"{path}.{key}".removeprefix(".")
            yield from _strings(place.child(key), value.get(key), inner, skipped)
    elif isinstance(value, list) and value:
        for item in value:
            yield from _strings(place.child("0"), item, path, skipped)
    elif (isinstance(value, str) or value in (None, [])) and _holds_text(place):
        yield path, value or ""


def _holds_text(place: Place) -> bool:
    """Whether the model chooses the words here, or in the items of a list here."""
    listed = place.child("0").forms if any(isinstance(f, ListOf) for f in place.forms) else []
    return any(is_scalar(f, "string", "any") for f in place.forms + listed)


def _text(field: str, texts: list[str]) -> Text | None:
    """None for text without a letter, such as a date."""
    whole = " ".join(texts)
    if not _ANY_WORD.search(whole):
        return Text(field, EMPTY)
    if all(opens_with_refusal(text) for text in texts if text):
        return Text(field, REFUSAL, prose=True)
    if any(map(_loops, texts)):
        return Text(field, LOOPING, prose=True)
    prose = any(len(text) > _LONGEST_VALUE or is_sentence(text) for text in texts)
    return Text(field, script, prose) if (script := _script(whole[:_SAMPLE])) else None


def _loops(text: str) -> bool:
    """Prose packs to about half its size, and a phrase that keeps repeating to far less."""
    if len(text) < _SHORTEST_LOOP:
        return False
    end = " ".join(text[-_LOOP_SAMPLE:].split()).encode(errors="replace")
    return len(zlib.compress(end)) < _LOOP_PACKS_TO * len(end)


def _script(text: str) -> str | None:
    """The one that most of the text is written in."""
    if text.isascii():
        return "LATIN" if _LETTERS.search(text) else None
    weights: Counter[str] = Counter()
    for letter, count in Counter(_LETTERS.findall(unicodedata.normalize("NFKC", text))).items():
        name = unicodedata.name(letter, "?").replace("-", " ").split()[0]
        weight = _LETTERS_IN_A_SYLLABLE if name in _SYLLABIC else 1
        weights[_SYLLABIC.get(name, name)] += weight * count
    return max(weights, key=weights.__getitem__, default=None)
