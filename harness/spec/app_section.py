"""The `app` section: how the user's own program is run."""

import ipaddress
import re
import shlex
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from noworse.files.yaml_tree import untyped
from noworse.harness.spec.fields import Count, Data, Names, Positive, Section

PORT = "{port}"

_REFERENCE = re.compile(r"[\w-]+(\.[\w-]+)*:\w+(\.\w+)*")
"""A script such as `1-chain.py` has no `import` statement, but can be imported all the same."""
_HOST = re.compile(
    r"(?a)(?:\[([\w:.]+)\]|((?:\*\.)?[\w-]{1,63}(?:\.[\w-]{1,63})*\.?))(?::(\d{1,5}))?"
)
_ON_LOOPBACK = re.compile(r"http://(127\.0\.0\.1|localhost):\{port\}([/?]\S*)?")


def _reference(text: str) -> str:
    if not _REFERENCE.fullmatch(text):
        raise ValueError("write it as module:function, such as support.agent:answer")
    return text


def _words(value: Any) -> Any:
    if not (words := shlex.split(value) if isinstance(value, str) else value):
        raise ValueError("name a program")
    if isinstance(value, str) and {"&&", "||", "|", ";", ">", "<"} & set(words):
        raise ValueError("no shell runs it; put it in a script, or write sh -c '...'")
    return words


def _variable(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", text):
        raise ValueError("write the name of a variable, such as SUPPORT_MODEL")
    return text


def split_host(entry: str) -> tuple[str, int]:
    """Its name or address, and its port or 0."""
    found = _HOST.fullmatch(entry)
    if not found or not 0 < int(found[3] or 1) < 1 << 16:
        raise ValueError(f"write {entry!r} as host:port, such as localhost:5432")
    name = found[1] or found[2]
    if found[1] or name.replace(".", "").isdigit():
        ipaddress.ip_address(name)
    return name, int(found[3] or 0)


def _hosts(entries: tuple[str, ...]) -> tuple[str, ...]:
    for entry in entries:
        split_host(entry)
    return entries


def _allowed(entries: tuple[str, ...]) -> tuple[str, ...]:
    if "all" in entries and len(entries) > 1:
        raise ValueError("write either `all` or hosts")
    if any("*" in entry for entry in entries):
        raise ValueError("name each host in full, or write `all`")
    return _hosts(entries)


def _stand_ins(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {ref: {} if untyped(each) is None else each for ref, each in value.items()}


Reference = Annotated[str, AfterValidator(_reference)]
Command = Annotated[
    tuple[str, ...], BeforeValidator(_words, json_schema_input_type=str | list[str])
]


class StandInSpec(Section):
    result: Data = Field(None, description="What it returns where a case has recorded nothing.")


class AppSpec(Section):
    """The user's own program. It runs in the spec's folder, with no shell. `check` runs none of it.

    A function returns plain data, a dataclass or a pydantic model, and text that it yields is
    joined. A command takes one case at a time in each process, and lines that are not JSON are
    passed over. A function or a server takes `concurrency` cases at once in one process. A cell of
    a table has the type that the function declares, and is otherwise read as YAML.
    """

    call: Reference | None = Field(None, description="A Python function, as module:function.")
    command: Command | None = Field(None, description="A process: a JSON line in, a JSON line out.")
    start: Command | None = Field(None, description="Starts a server on {port}.")
    url: str | None = Field(None, description="Where that server takes the input, as a JSON POST.")
    python: str | None = Field(
        None,
        description="Default: .venv, venv or env beside the spec, else noworse's. First on PATH.",
    )
    model_env: Annotated[str, AfterValidator(_variable)] | None = Field(
        None,
        description="The variable from which the app reads its model. Calls that name the "
        "incumbent in the code then stay on it.",
    )
    allow: Annotated[Names, AfterValidator(_allowed)] = Field(
        (), description="Hosts that it may reach besides the proxy, or `all`."
    )
    expect_blocked: Annotated[Names, AfterValidator(_hosts)] = Field(
        (), description="Hosts that stay blocked, and on which no answer depends."
    )
    expect_untaken: Names = Field(
        (), description="Steps, as a verdict names them, that cases may skip, with no cache."
    )
    replace: Annotated[dict[Reference, StandInSpec], BeforeValidator(_stand_ins)] = Field(
        {}, description="Python functions that are recorded, and not run."
    )
    sources: Names = Field((), description="Patterns of the files that shape its answers.")
    isolate: bool = Field(False, description="One case at a time in each process.")
    max_calls: Count = Field(100, description="Model calls for one case; past it, a loop.")
    start_timeout: Positive = Field(60, description="Seconds for a process to get ready.")

    @property
    def unblocked(self) -> bool:
        return self.allow == ("all",)

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if sum(way is not None for way in (self.call, self.command, self.start)) != 1:
            raise ValueError("give one of `call`, `command` and `start`")
        if (self.start is None) != (self.url is None):
            raise ValueError("a server needs both `start` and `url`")
        if self.url and not _ON_LOOPBACK.fullmatch(self.url):
            raise ValueError("write `url` as http://127.0.0.1:{port}/PATH; each model gets a port")
        return self
