"""A case's input as the review page shows it: texts as text, and pictures as pictures."""

import json
import re
from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from noworse.core.cases import Case
from noworse.core.formatting import count, plain
from noworse.testgen.corpus.media import with_media

MOST_CHARACTERS = 1_000_000
MOST_IMAGE_BYTES = 20 << 20

_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_DATA_URL = re.compile(r"data:([\w.+/-]+);base64,")

View = dict[str, Any]


def input_view(case: Case) -> list[View]:
    given = with_media(case.input)
    return [part for name, value in given.items() for part in _parts(plain(name), value)]


def text_view(value: Any) -> str:
    """A text as it is, and any other value as JSON. It says so if it leaves anything out."""
    text = value if isinstance(value, str) and value else as_json(value)
    if (more := len(text) - MOST_CHARACTERS) > 0:
        text = f"{text[:MOST_CHARACTERS]}\n[Cut here: {count(more, 'more character')} not shown.]"
    return plain(text)


def as_json(value: Any, indent: int | None = 2) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent, sort_keys=True)


def _parts(name: str, value: Any) -> Iterator[View]:
    match value:
        case [{"role": str()}, *_] if all(map(_is_message, value)):
            for message in value:
                yield from _message(message)
        case _ if media := _media(value):
            yield {"name": name, **media}
        case list() if _holds_media(value):
            for index, item in enumerate(value):
                yield from _parts(f"{name}[{index}]", item)
        case dict() if _holds_media(value):
            for key, item in value.items():
                yield from _parts(f"{name}.{plain(key)}", item)
        case _:
            yield {"name": name, **_text(value)}


def _is_message(value: Any) -> bool:
    return (
        isinstance(value, dict) and "role" in value and bool({"content", "tool_calls"} & {*value})
    )


def _message(message: dict[str, Any]) -> Iterator[View]:
    content, calls = message.get("content"), message.get("tool_calls")
    parts = content if isinstance(content, list) else [content] if content else []
    parts = [*parts, *(calls if isinstance(calls, list) else filter(None, [calls]))]
    for index, part in enumerate(parts or [""]):
        yield {"name": "" if index else text_view(message["role"]), **_message_part(part)}


def _message_part(part: Any) -> View:
    match part:
        case {"type": "text" | "input_text" | "output_text", "text": str(text)}:
            return _text(text)
        case {"function": {"name": str(name), "arguments": arguments}}:
            given = arguments if isinstance(arguments, str) else as_json(arguments, None)
            return {"text": text_view(f"{name} {given}"), "json": True}
    return _media(part) or _text(part)


def _text(value: Any) -> View:
    return {"text": text_view(value), "json": not isinstance(value, str)}


def _holds_media(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(_media(item) or _holds_media(item) for item in items)


def _media(value: Any) -> View | None:
    match value:
        case {"base64": str(data), "media_type": str(kind)}:
            return _at(f"data:{kind};base64,{data}")
        case {"source": {"data": str(data), "media_type": str(kind)}}:
            return _at(f"data:{kind};base64,{data}")
        case {"file": str(file), "media_type": str(kind)}:
            path = Path(file)
            if kind in _IMAGES and path.is_file() and path.stat().st_size <= MOST_IMAGE_BYTES:
                return _at(f"data:{kind};base64,{b64encode(path.read_bytes()).decode()}")
            return _not_shown(f"the file {file}")
        case {"image_url": {"url": str(url)}} | {"image_url": str(url)}:
            return _at(url)
        case {"file": {"file_data": str()} as file}:
            return _not_shown(f"the file {file.get('filename', 'that was attached')}")
        case {"input_audio": {"data": str()}}:
            return _not_shown("a recording")
        case {"url": str(url)} if _DATA_URL.match(url):
            return _at(url)
    return None


def _at(url: str) -> View:
    """The page asks no other server for anything."""
    if not (found := _DATA_URL.match(url)):
        return _not_shown(f"the image at {url}")
    return {"image": url} if found[1] in _IMAGES else _not_shown(f"a file of type {found[1]}")


def _not_shown(what: str) -> View:
    return {"text": text_view(f"[Not shown: {what}]"), "telling": False}
