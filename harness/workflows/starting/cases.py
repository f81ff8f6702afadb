"""A hand-written BAML test block as a case."""

import os
import re
from functools import partial
from pathlib import Path
from typing import Any

from noworse.baml.declarations import TestBlock
from noworse.baml.forms import with_files
from noworse.baml.values import Call, EnvRef, Jinja
from noworse.core.errors import InputError, Where
from noworse.core.shapes import Signature
from noworse.testgen.blocks.block import Names
from noworse.testgen.corpus.read import CorpusReader


def case_record(test: TestBlock, signature: Signature, corpus: Path) -> dict[str, Any]:
    """The JSON form, for a file in the folder `corpus`. Raises InputError if there is none."""
    if test.type_builder:
        raise InputError("It has a `type_builder`, and a case cannot add to dynamic types.")
    given = {name: value for name, value in test.args.items() if name in signature.parameters}
    _refuse_expressions(given)
    record = {"id": test.name, "input": given}
    if assertions := _assertions(test):
        record["assert"] = assertions
    source = Path(test.where.file).parent
    CorpusReader(signature).maker(source).make(record, Where(test.where.file))
    return record | {"input": with_files(signature, given, partial(_moved, source, corpus))}


def _refuse_expressions(value: Any) -> None:
    if isinstance(value, EnvRef | Jinja | Call):
        raise InputError("An argument is a variable or a template string, not a plain value.")
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _refuse_expressions(item)


def _assertions(test: TestBlock) -> dict[str, str]:
    """A case has no `_.checks`, so each use of an earlier check is spelled out."""
    names, checks, assertions = Names(), dict[str, str](), {}
    for rule in test.assertions:
        source = re.sub(r"\b_\.checks\.(\w+)", lambda use: checks.get(use[1], use[0]), rule.source)
        assertions[names.claim(rule.name)] = source
        if rule.name in test.checks:
            checks[rule.name] = f"({source})"
    return assertions


def _moved(source: Path, corpus: Path, media: dict[str, str]) -> dict[str, str]:
    """A test block gives a file's path from its own folder, and a case from the corpus's."""
    return media | {"file": Path(os.path.relpath(source / media["file"], corpus)).as_posix()}
