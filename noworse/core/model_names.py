"""The names of models and their makers, kept from whoever judges an answer."""

import json
import re
from collections.abc import Collection
from typing import Any

_MAKERS = (
    "Anthropic|OpenAI|Google|DeepMind|Meta AI|Alibaba|Hugging ?Face|Cohere|xAI|"
    r"(?:Claude|ChatGPT|GPT|Gemini|Gemma|Llama|Mistral|Qwen|DeepSeek|Grok|SmolLM)"
    r"(?:[ -]?(?:\d[\w.]*\b|Opus|Sonnet|Haiku|Pro|Flash|mini))*"
)


class ModelNames:
    """Hides the name that a model gives itself, unless the input has it too."""

    def __init__(self, models: Collection[str], given: Any, labels: Collection[str] = ()) -> None:
        """`models` are ids, `given` is the case's input, and `labels` are the user's names."""
        longest_first = map(re.escape, sorted({*models, *labels}, key=len, reverse=True))
        self._pattern = re.compile(rf"\b(?:{'|'.join([*longest_first, _MAKERS])})\b", re.IGNORECASE)
        asked = self._pattern.findall(json.dumps(given, ensure_ascii=False))
        self._asked, self._models = {name.lower() for name in asked}, models

    def hidden(self, text: str) -> str:
        # A word or two, such as the merchant "Google Cloud", is the very answer to be judged.
        if len(text.split(maxsplit=2)) <= 2 and not any(model in text for model in self._models):
            return text
        return self._pattern.sub(lambda m: m[0] if m[0].lower() in self._asked else "[name]", text)
