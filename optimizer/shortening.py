"""Ways to shorten instructions that need no model."""

import re
from random import Random

_TEMPLATE = re.compile(r"\{[{%#]|[}%#]\}")
_SENTENCE_END = re.compile(r"(?<=[.!?]) +")
_SHORTEST_REPEAT = 20
"""Shorter lines repeat for a reason: rules, brackets, labels."""


def tidy(instructions: str) -> str:
    """Without repeated sentences, trailing spaces and runs of empty lines."""
    seen: set[str] = set()

    def is_new(sentence: str) -> bool:
        text = sentence.strip()
        repeated = text in seen and len(text) >= _SHORTEST_REPEAT and not _TEMPLATE.search(text)
        seen.add(text)
        return not repeated

    lines = (_SENTENCE_END.split(line.rstrip()) for line in instructions.split("\n"))
    kept = [" ".join(new) for line in lines if (new := list(filter(is_new, line)))]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(kept))


def prune(instructions: str, length: int, random: Random) -> str:
    """Without lines of plain text, long ones by preference, until it is about this long."""
    lines = instructions.split("\n")
    plain = [n for n, line in enumerate(lines) if line.strip() and not _TEMPLATE.search(line)]
    # The opening line names the task.
    spare = sorted(plain[1:], key=lambda n: len(lines[n]) * random.uniform(0.5, 1.0))
    excess, cut = len(instructions) - length, set()
    while spare and excess > 0:
        cut.add(number := spare.pop())
        excess -= len(lines[number]) + 1
    return tidy("\n".join(line for number, line in enumerate(lines) if number not in cut))
