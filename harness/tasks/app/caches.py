"""Where an app's source names something that can keep a model's answers between runs."""

import re
from collections.abc import Iterator, Mapping

from noworse.harness.tasks.app.sources import is_code

_KEEPS = re.compile(
    r"(?i)cach|memoi[sz]|shelve|joblib|pickle"
    r"|redis|sqlite|postgres|psycopg|asyncpg|mysql|sqlalchemy|mongo|dynamodb|prisma|supabase"
)
_WRITES = re.compile(
    r"""(?i)write_?(text|bytes|file)|appendFile|json\.dump\(|\bopen\(.*["'][wax]b?\+?["']"""
)
_READS_BACK = re.compile(r"(?i)exists(Sync)?\(|is_?file\(|FileNotFoundError|ENOENT|json\.load\(")
"""A file that is only written, such as a log, holds no answer for a later run."""
_HARMLESS = re.compile(
    r"(?i)from functools import.*|(lru_|functools\.|@|__py|no-|prompt_?)cache"
    r"|cached?[_-]?(control|property|resource|tokens|read|creation)"
)
"""Those that start empty in each process, and those of HTTP and the vendors."""


def cache_places(files: Mapping[str, str]) -> Iterator[str]:
    for name in filter(is_code, files):
        reads_back = _READS_BACK.search(files[name])
        for number, line in enumerate(files[name].splitlines(), 1):
            named = _KEEPS.search(line) and _KEEPS.search(_HARMLESS.sub("", line))
            if named or (reads_back and _WRITES.search(line)):
                yield f"{name}:{number}"
