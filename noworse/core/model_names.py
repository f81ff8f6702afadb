"""The names of models and their makers, kept from whoever judges an answer."""

import re
from collections.abc import Collection, Iterator
from typing import Any

MASK_MEANING = (
    "In an answer, [name] or [name 2] stands for a word that was hidden because an AI model or its "
    "maker has that name. It may be a person's or a product's name too. The answer had the real "
    "word, so the mask is no fault."
)

_FAMILIES = (
    "Claude|Chat ?GPT|GPT|Gemini|Gemma|Llama|Mi[sx]tral|Qwen|DeepSeek|Grok|SmolLM|Kimi|(?:Chat)?GLM"
)
_VERSION = r"(?:[ -]?(?:[0-9][a-z0-9]*(?:\.[0-9][a-z0-9]*)*|Opus|Sonnet|Haiku|Pro|Flash|mini))*"
_LABS = "Anthropic|Open ?AI|DeepMind|Meta AI|Hugging ?Face|Cohere|xAI|Moonshot AI|Zhipu"
_IN_OTHER_SCRIPTS = (
    "通[义義]千[问問]|千[问問]|深度求索|智[谱譜]|月之暗面|克[劳勞]德|"
    "クロード|ジェミニ|チャットGPT|オープンAI|アンソロピック|アンスロピック|ディープシーク|"
    "클로드|제미나이|제미니|챗GPT|챗지피티|오픈AI|앤트로픽|앤스로픽|딥시크|큐원"
)
_FIRMS = {
    "gemini|gemma": "Google|谷歌|グーグル|구글",
    "qwen|qwq": "Alibaba|阿里巴巴|阿里[云雲]|アリババ|알리바바",
}
"""Makers of much else, by the ids of their models."""
_DIVISION = "Cloud|Group|Research|Brain|Inc|LLC|AI"
_FIRM = rf"(?:{'|'.join(_FIRMS.values())})(?: (?:{_DIVISION}))*"
_PRODUCT = rf" (?!{_DIVISION}|{_FAMILIES}|{_LABS})(?-i:[A-Z][a-z])"

# Chinese, Japanese and Korean set no space around a name, so `\b` finds no edge there.
_START, _END = r"(?:(?<![a-z])|(?<=\\[nrt])|(?![a-z]))", "(?:(?![a-z])|(?<![a-z]))"


class ModelNames:
    """Hides the name that a model gives itself, unless the input has it too.

    Two names never get the same mask, so no difference is hidden.
    """

    def __init__(self, models: Collection[str], given: Any, labels: Collection[str] = ()) -> None:
        """`models` are ids, `given` is the case's input, and `labels` are the user's names."""
        ids = {form for model in models for form in (model, model.rpartition("/")[2]) if form}
        named = ids | {label for label in labels if not label.isalpha()}
        # An id that is a plain word, such as `new`, is not that word in "New York".
        own = [
            f"(?-i:{each})" if each.isalpha() else re.escape(each)
            for each in sorted(named, key=len, reverse=True)
        ]
        known = [f"(?:{_FAMILIES}){_VERSION}", _LABS, _IN_OTHER_SCRIPTS, f"{_FIRM}(?!{_PRODUCT})"]
        self._pattern = re.compile(f"{_START}(?:{'|'.join(own + known)}){_END}", re.IGNORECASE)
        self._asked = "\n".join(_texts(given)).casefold()
        self._makers = [
            firm for family, firm in _FIRMS.items() if re.search(family, " ".join(ids).lower())
        ]
        self._numbers: dict[str, int] = {}

    def hidden(self, text: str) -> str:
        return text if self._is_another_firm(text) else self._pattern.sub(self._mask, text)

    def hidden_in(self, value: Any) -> Any:
        """In each text of a JSON value, keys included."""
        if isinstance(value, dict):
            return {self.hidden(key): self.hidden_in(value[key]) for key in sorted(value)}
        if isinstance(value, list):
            return [self.hidden_in(item) for item in value]
        return self.hidden(value) if isinstance(value, str) else value

    def _is_another_firm(self, text: str) -> bool:
        """Such as the merchant "Google Cloud", which is the very answer to be judged."""
        is_firm = re.fullmatch(_FIRM, text, re.IGNORECASE)
        return bool(is_firm) and not any(re.match(m, text, re.IGNORECASE) for m in self._makers)

    def _mask(self, found: re.Match[str]) -> str:
        name = found[0].casefold()
        if re.search(f"{_START}{re.escape(name)}{_END}", self._asked):
            return found[0]
        number = self._numbers.setdefault(name, len(self._numbers) + 1)
        return "[name]" if number == 1 else f"[name {number}]"


def _texts(value: Any) -> Iterator[str]:
    """Not the bytes of media, in which any short name turns up by chance."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from () if key == "base64" else _texts([key, item])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, str) and not value.startswith("data:"):
        yield value
