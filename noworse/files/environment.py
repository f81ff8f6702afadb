"""A project's variables: those of its `.env`, unless the process has its own."""

import io
import os
from pathlib import Path

from dotenv import dotenv_values

from noworse.files.text import read_text

_MAX_BYTES = 4 << 20


def environment(root: Path) -> dict[str, str]:
    file = root / ".env"
    text = read_text(file, _MAX_BYTES) if file.is_file() else ""
    saved = dotenv_values(stream=io.StringIO(text))
    return {key: value for key, value in saved.items() if value} | dict(os.environ)
