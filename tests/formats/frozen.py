"""What the tests of the frozen projects share."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from testkit.project import noworse

HERE = Path(__file__).parent


def restore(folder, name):
    """The database of this name, from its dump, in the working directory's project."""
    Path(".noworse").mkdir(exist_ok=True)
    with closing(sqlite3.connect(f".noworse/{name}.sqlite")) as database:
        database.executescript((folder / f"{name}.sql").read_text(encoding="utf-8"))
        if name == "live":
            # Else they would wait, on a machine whose clock is behind the writer's.
            database.executescript("UPDATE noworse_samples SET ready_at = 0")


def printed(*arguments):
    ran = noworse(*arguments, "--json")
    assert ran.code == 0, ran.text
    return ran.json


def listed():
    return {row["id"]: row for row in printed("harvest", "--list")["disagreements"]}


def corpus():
    lines = [
        line for path in Path("corpus").glob("*.jsonl") for line in path.read_bytes().splitlines()
    ]
    return {case["id"]: case for case in map(json.loads, lines)}
