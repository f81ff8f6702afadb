"""The images and PDFs that a chat case gives by path. They stay on disk until they are sent."""

from base64 import b64encode
from pathlib import Path
from typing import Any

from noworse.files.text import MAX_CASE_BYTES, read_bytes


class MediaFile(dict[str, str]):
    """`{file, media_type}` in the place of a data URL.

    Only a corpus's reader makes one, so no request or log can have a file of this machine sent.
    """

    @property
    def data_url(self) -> str:
        content = b64encode(read_bytes(Path(self["file"]), MAX_CASE_BYTES)).decode()
        return f"data:{self['media_type']};base64,{content}"


def with_media(given: dict[str, Any]) -> dict[str, Any]:
    """A case's input with each such file read. Any other input is returned as it is."""
    messages = given.get("messages")
    if not isinstance(messages, list) or not any(map(_names_a_file, messages)):
        return given
    return given | {"messages": _read(messages)}


def _names_a_file(message: Any) -> bool:
    parts = isinstance(message, dict) and message.get("content")
    return isinstance(parts, list) and any(map(_is_file, parts))


def _is_file(part: Any) -> bool:
    match part:
        case {"image_url": {"url": MediaFile()}} | {"file": {"file_data": MediaFile()}}:
            return True
    return False


def _read(value: Any) -> Any:
    if isinstance(value, MediaFile):
        return value.data_url
    if isinstance(value, dict):
        return {key: _read(item) for key, item in value.items()}
    return [_read(item) for item in value] if isinstance(value, list) else value
