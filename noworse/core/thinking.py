"""Thinking that a model writes into its reply's text, told from the answer that it then gives."""

import re
from typing import Any

_TAGS = ("think", "thinking", "thought", "reasoning", "seed:think", "mm:think")
_MARKS = {
    **{f"<{tag}>": f"</{tag}>" for tag in _TAGS},
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel|>analysis<|message|>": "<|end|>",
    "<|channel>thought": "<channel|>",
}
# Some servers leak `<|end|>` after a plain answer, so alone it closes nothing.
_CLOSE_ALONE = frozenset(_MARKS.values()) - {"<|end|>"}
_MARK = re.compile("|".join(map(re.escape, (*_MARKS, *_MARKS.values()))), re.IGNORECASE | re.ASCII)


def has_mark(text: str) -> bool:
    return _MARK.search(text) is not None


def without_thinking(text: str, *, keep_marks: bool = False) -> str:
    """All but the thinking.

    A chat template may write the opening mark itself, so a closing one alone ends thinking too.
    One that never closes counts only at the start: later, the answer is just naming it.
    """
    kept: list[str] = []
    start, opening = 0, None
    for mark in _MARK.finditer(text):
        name = mark[0].lower()
        if opening is None and name in _MARKS:
            opening = mark
        elif opening and name == _MARKS[opening[0].lower()]:
            kept += [text[start : opening.start()], (opening[0] + mark[0]) * keep_marks]
            start, opening = mark.end(), None
        elif opening is None and name in _CLOSE_ALONE:
            kept, start = [mark[0] * keep_marks], mark.end()
    if opening and not text[start : opening.start()].strip():
        return "".join([*kept, opening[0] * keep_marks])
    return "".join([*kept, text[start:]])


def with_thinking_emptied(value: Any) -> Any:
    """A result with nothing between the marks, which stay for rules about the reply's layout."""
    if isinstance(value, str):
        return without_thinking(value, keep_marks=True) if has_mark(value) else value
    if isinstance(value, dict):
        return {key: with_thinking_emptied(item) for key, item in value.items()}
    return [with_thinking_emptied(item) for item in value] if isinstance(value, list) else value
