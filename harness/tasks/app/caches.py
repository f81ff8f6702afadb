"""Where an app's source names something that can keep a model's answers between runs."""

import re
from collections.abc import Iterator, Mapping

from noworse.harness.tasks.app.sources import is_code

_KEEPS = re.compile(
    r"(?i)cach|memoi[sz]|shelve|joblib|pickle"
    r"|redis|sqlite|postgres|psycopg|asyncpg|mysql|sqlalchemy|mongo|dynamodb|prisma|supabase"
    r"""|write_?(text|bytes|file)|appendFile|json\.dump\(|\bopen\(.*["'][wax]b?\+?["']"""
)
"""A cache by its name, a database, or a file that is written."""
_HARMLESS = re.compile(
    r"(?i)from functools import.*|(lru_|functools\.|@|__py|no-|prompt_?)cache"
    r"|cached?[_-]?(control|property|resource|tokens|read|creation)"
)
"""Those that start empty in each process, and those of HTTP and the vendors."""


def cache_places(files: Mapping[str, str]) -> Iterator[str]:
    for name in filter(is_code, files):
        for number, line in enumerate(files[name].splitlines(), 1):
            if _KEEPS.search(line) and _KEEPS.search(_HARMLESS.sub("", line)):
                yield f"{name}:{number}"
