"""The folder for what can be made again, which all of a user's projects share."""

import os
from pathlib import Path


def cache_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("NOWORSE_CACHE") or platformdirs.user_cache_dir("noworse"))
