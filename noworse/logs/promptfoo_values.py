"""The values of a promptfoo test: its files are read, and its templates are filled."""

import mimetypes
import re
from base64 import b64encode
from glob import glob, has_magic
from itertools import groupby
from pathlib import Path
from typing import Any

from noworse.core.errors import InputError
from noworse.files.text import MAX_CASE_BYTES, read_bytes, read_text
from noworse.files.yaml_tree import read_yaml, untyped
from noworse.logs.entries import Skip
from noworse.logs.normalize import as_spaced_text
from noworse.logs.promptfoo_output import stringified
from noworse.logs.promptfoo_prompts import FILE, VARIABLE

# The corpus is committed, so a link to any other file, such as one of keys, is not followed.
TEXT_FILES = (".txt", ".md", ".rst", ".html", ".xml", ".eml", ".csv", ".tsv", ".json", ".sql")
_YAML = (".yaml", ".yml")
_MOST_ROUNDS = 5
_IMAGE_STARTS = {"/9j/": "jpeg", "iVBORw0KGgo": "png", "R0lGOD": "gif", "UklGR": "webp"}
_BASE64 = re.compile(r"[A-Za-z0-9+/=]{20,}")
_UNREADABLE = "takes a value from a file that cannot be read"


def matching_files(value: Any, folder: Path) -> Any:
    """A link with a wildcard stands for a list of links."""
    if not (_is_link(value) and has_magic(value)):
        return value
    names = glob(value.removeprefix(FILE), root_dir=folder, recursive=True)  # noqa: PTH207
    return [FILE + name for name in sorted(names)] or value


def resolved(
    variables: dict[str, Any], folder: Path, template: object, inline_images: bool
) -> dict[str, Any]:
    """promptfoo drops a text's last newline, and fills one variable from the others."""
    found = {
        name: _attached(name, value, folder, str(template), inline_images)
        or _without_last_newline(loaded(value, folder))
        for name, value in variables.items()
    }
    for _ in range(_MOST_ROUNDS):
        nested = {name: text for name, text in found.items() if _names_any(text, found)}
        if not nested:
            return found
        found |= {name: filled(text, found) for name, text in nested.items()}
        if any(len(found[name]) > MAX_CASE_BYTES // 1000 for name in nested):
            break
    raise Skip("has variables that are templates of each other without end")


def loaded(value: Any, folder: Path) -> Any:
    if not _is_link(value):
        return value
    path = folder / value.removeprefix(FILE)
    try:
        if value.lower().endswith(_YAML):
            return stringified(untyped(read_yaml(path)))
        if value.lower().endswith(TEXT_FILES):
            return read_text(path, MAX_CASE_BYTES).strip()
    except (InputError, ValueError):
        raise Skip(_UNREADABLE) from None
    raise Skip("takes a value from a file that is not plain text")


def filled(value: Any, variables: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return {key: filled(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [filled(item, variables) for item in value]
    if not isinstance(value, str):
        return value
    rest = VARIABLE.sub(lambda found: "" if found[1] in variables else found[0], value)
    if "{{" in rest or "{%" in rest or value.startswith(FILE):
        raise Skip("has a value that is a file, or a template beyond `{{name}}` of its variables")
    return type(value)(VARIABLE.sub(lambda found: as_spaced_text(variables[found[1]]), value))


def with_images(messages: list[Any], variables: dict[str, Any]) -> list[Any]:
    """For Gemini, promptfoo sends a line that holds only a variable's image as that image."""
    found = {text: _image_url(text) for text in variables.values() if isinstance(text, str)}
    if not (images := {text: url for text, url in found.items() if url}):
        return messages
    return [_with_parts(message, images) for message in messages]


def _image_url(text: str) -> str | None:
    if text.startswith("data:image/"):
        return text
    kind = next((kind for start, kind in _IMAGE_STARTS.items() if text.startswith(start)), None)
    return f"data:image/{kind};base64,{text}" if kind and _BASE64.fullmatch(text) else None


def _with_parts(message: Any, images: dict[str, str]) -> Any:
    text = message.get("content") if isinstance(message, dict) else None
    if not (isinstance(text, str) and message.get("role") == "user"):
        return message
    parts: list[Any] = []
    for is_image, lines in groupby(text.split("\n"), lambda line: line.strip() in images):
        if is_image:
            parts += ({"image_url": images[line.strip()]} for line in lines)
        else:
            parts.append("\n".join(lines).lstrip("\n"))
    return message if all(isinstance(p, str) for p in parts) else message | {"content": parts}


def _attached(name: str, value: Any, folder: Path, template: str, inline: bool) -> str | None:
    """An image or a recording, where the prompt has a part for one. Elsewhere it would be text."""
    kind = (mimetypes.guess_type(Path(value).name)[0] or "") if _is_link(value) else ""
    if not kind.startswith(("image/", "audio/")):
        return None
    slot = rf"\{{\{{\s*{re.escape(name)}\s*\}}\}}"
    place = re.search(rf"""(url|data|base64|bytes)['",][:\s'"]*{slot}""", template)
    is_line = inline and kind.startswith("image/") and re.search(rf"(?m)^\s*{slot}\s*$", template)
    if not (place or is_line):
        return None
    try:
        data = b64encode(read_bytes(folder / value.removeprefix(FILE), MAX_CASE_BYTES)).decode()
    except (InputError, ValueError):
        raise Skip(_UNREADABLE) from None
    return f"data:{kind};base64,{data}" if not place or place[1] == "url" else data


def _is_link(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(FILE)


def _names_any(value: Any, variables: dict[str, Any]) -> bool:
    return isinstance(value, str) and not variables.keys().isdisjoint(VARIABLE.findall(value))


def _without_last_newline(value: Any) -> Any:
    return type(value)(value[:-1]) if isinstance(value, str) and value.endswith("\n") else value
