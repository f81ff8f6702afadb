"""Chat messages in OpenAI's form, which every provider's are read into."""

from typing import Any

import msgspec

Message = dict[str, Any]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
