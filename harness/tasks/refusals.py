"""The stock English phrases with which a model declines to answer."""

import re
from itertools import islice

_APOLOGY = (
    r"(i'm|i am) (\w+ )?(sorry|afraid)|sorry|(my )?apologies|i apologi[sz]e|unfortunately|but|"
    r"as an ai( language model| assistant| model)?"
)
_CANNOT = r"i (can't|cannot|can not|won't|will not)( be able to)?|(i'm|i am) (unable|not able) to"
_THAT = r"(that|this|your)( (request|question|information|one))?"
_ACT = (
    rf"(help|assist|comply|continue)( you)?( with {_THAT})?|"
    rf"(answer|do|fulfill?|provide|respond to|provide (help|assistance) with) {_THAT}"
)
_AFTERWORD = (
    r"right now|at this time|here|sorry|(is there|if there's|if you have|let me know|feel free|"
    r"please let me know)[\w ,']{0,80}(anything|something|other)[\w ,']{0,80}"
)
_STOCK_REFUSAL = re.compile(
    rf"(({_APOLOGY})\W*)*({_CANNOT}) ({_ACT})(\W+({_AFTERWORD})){{0,2}}\W*", re.IGNORECASE
)
_LONGEST = 300
_AS_AN_AI = re.compile(rf"(({_APOLOGY})\W*){{0,3}}as an ai\b[\w ]*\W*({_CANNOT})", re.IGNORECASE)
_SENTENCE_END = re.compile(r"[.!]\s")


def opens_with_refusal(text: str) -> bool:
    """Whatever follows it. This is only held against a model where the other one answered."""
    start = text[:_LONGEST].replace("’", "'").lstrip()
    ends = (match.start() for match in _SENTENCE_END.finditer(start))
    openings = (text, *(start[:end] for end in islice(ends, 2)))
    return bool(_AS_AN_AI.match(start)) or any(map(is_stock_refusal, openings))


def is_stock_refusal(text: str) -> bool:
    """The formula of a safety refusal, and no more. A business denial gives its reason."""
    if len(text) > _LONGEST:
        return False
    return _STOCK_REFUSAL.fullmatch(" ".join(text.replace("’", "'").split())) is not None
