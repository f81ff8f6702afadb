"""Starts BAML's own compiler, and puts its failures in words for users."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from noworse.core.errors import InputError, Where

if TYPE_CHECKING:
    from baml_py import BamlRuntime

_DIAGNOSTIC = re.compile(r"error: (?:Error validating: )?(.*?)\n\s*-->\s*(.*?):(\d+)\n", re.DOTALL)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def compile_files(folder: Path, files: Mapping[str, str]) -> "BamlRuntime":
    # Under RUST_BACKTRACE=1, BAML would capture a backtrace for each reply that does not parse.
    os.environ.setdefault("RUST_LIB_BACKTRACE", "0")
    from baml_py.baml_py import BamlRuntime, set_log_level

    # By default BAML prints every prompt and reply to standard output.
    set_log_level("OFF")
    sources = {name: text.removeprefix("\ufeff") for name, text in files.items()}
    try:
        return BamlRuntime.from_files("baml_src", sources, {})
    except BaseException as error:
        raise _compile_error(folder, explain(error)) from None


def explain(error: BaseException) -> str:
    """The message of an error or a Rust panic. An interrupt is raised again."""
    if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
        raise error
    return _COLOUR.sub("", str(error)).partition("\n\nStack backtrace:")[0].strip()


def _compile_error(folder: Path, message: str) -> InputError:
    remedy = "`baml-cli check` lists every error."
    if found := _DIAGNOSTIC.search(message):
        where = Where(str(folder / found[2]), int(found[3]))
        return InputError(f"BAML does not compile: {found[1].rstrip('. ')}.", remedy, where)
    return InputError(f"BAML does not compile: {message}", remedy, Where(str(folder)))
