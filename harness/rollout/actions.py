"""Tool actions that wait for a person. They belong to no model, so a rollback leaves them be."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec import Struct

from noworse.core.errors import InputError

if TYPE_CHECKING:
    from noworse.harness.rollout.database import Database

State = Literal["awaiting", "approved", "denied", "completed"]

_NAME = re.compile(r"[\w.:@-]{1,200}")


class Action(Struct, frozen=True):
    id: str
    tool: str
    arguments: dict[str, Any]
    state: State


class UnknownAction(InputError):
    """No action was held under this id."""


class ActionConflict(InputError):
    """The action's state does not allow this step."""


class Actions:
    """Each step is stored before it returns, and raises `NoworseError` if it cannot be."""

    def __init__(self, database: "Database", migration: str) -> None:
        self._run = database.run
        self._migration = migration

    def hold(self, id: str, tool: str, arguments: Mapping[str, Any]) -> Action:
        """Keep an action until it is decided. Holding the same one again changes nothing."""
        text = msgspec.json.encode(arguments).decode()
        self._run(
            "INSERT INTO noworse_actions VALUES (?, ?, ?, ?, 'awaiting') ON CONFLICT DO NOTHING",
            self._migration,
            _checked(id),
            _checked(tool),
            text,
        )
        action = self.get(id)
        if (action.tool, action.arguments) != (tool, msgspec.json.decode(text)):
            raise ActionConflict(f"Another action is held as `{id}`.", "Give each its own id.")
        return action

    def get(self, id: str) -> Action:
        rows = self._run(
            "SELECT tool, arguments, state FROM noworse_actions WHERE migration = ? AND id = ?",
            self._migration,
            _checked(id),
        )
        if not rows:
            raise UnknownAction(f"No action is held as `{id}`.", "Hold it first.")
        [(tool, arguments, state)] = rows
        return Action(id, tool, msgspec.json.decode(arguments), state)

    def approve(self, id: str) -> Action:
        self._move(id, "awaiting", "approved")
        return self._in_state(id, "approved", "completed")

    def deny(self, id: str) -> Action:
        """An approval can be withdrawn until the action is completed."""
        self._move(id, "awaiting", "denied")
        self._move(id, "approved", "denied")
        return self._in_state(id, "denied")

    def complete(self, id: str) -> Action | None:
        """The approved action, for the one caller that is to carry it out. Later ones get None."""
        if self._move(id, "approved", "completed"):
            return self.get(id)
        # An approval that landed just now has not been used yet.
        action = self._in_state(id, "approved", "completed")
        return self.complete(id) if action.state == "approved" else None

    def forget(self, id: str) -> None:
        statement = "DELETE FROM noworse_actions WHERE migration = ? AND id = ?"
        self._run(statement, self._migration, _checked(id))

    def _move(self, id: str, before: State, after: State) -> bool:
        statement = (
            "UPDATE noworse_actions SET state = ? "
            "WHERE migration = ? AND id = ? AND state = ? RETURNING 1"
        )
        return bool(self._run(statement, after, self._migration, _checked(id), before))

    def _in_state(self, id: str, *states: State) -> Action:
        action = self.get(id)
        if action.state not in states:
            problem = f"The action `{id}` is {action.state}, so it cannot be {states[-1]}."
            raise ActionConflict(problem.replace("be completed", "go ahead"))
        return action


def _checked(name: str) -> str:
    if not _NAME.fullmatch(name):
        remedy = "Use up to 200 letters, digits and . : @ - _"
        raise InputError("This cannot be an action's id or tool.", remedy)
    return name
