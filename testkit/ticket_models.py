"""The scripted models of docs/tutorial.md. `python -m testkit.ticket_models` serves them."""

import contextlib
import csv
import re
import threading
from functools import partial
from pathlib import Path

from testkit.server import ModelServer, Say

EXAMPLE = Path(__file__).parents[1] / "examples/tickets"
RULE = "Answer with the name of the team only."

with (EXAMPLE / "cases.csv").open(newline="") as file:
    _TEAMS = {row["input.message"]: row["expect"] for row in csv.DictReader(file)}


def _team(message):
    """Both models misread a few tickets, as real ones do."""
    return "billing" if "order" in message else _TEAMS.get(message, "billing")


def _old(seconds, asked):
    """It also writes the repair, since the incumbent is the default for that."""
    if prompt := re.search(r"current_instruction ## \]\]\n(.*?)\n\n\[\[", asked.last, re.DOTALL):
        return {"new_instruction": f"{prompt[1]} {RULE}"}
    return Say(_team(asked.last), delay=seconds)


def _new(seconds, asked):
    """Answers a question with a sentence, unless it is told not to."""
    team = _team(asked.last)
    chatty = asked.last.endswith("?") and RULE not in asked.text
    return Say(f"This is a question for the {team} team." if chatty else team, delay=seconds)


def models(seconds=0.6):
    return {"gpt-4o": partial(_old, seconds), "gpt-6-luna": partial(_new, seconds / 2)}


if __name__ == "__main__":
    with ModelServer() as server, contextlib.suppress(KeyboardInterrupt):
        server.models.update(models())
        print(f"export OPENAI_BASE_URL={server.url} OPENAI_API_KEY=scripted", flush=True)
        threading.Event().wait()
