"""The `redact:` section."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from noworse.harness.spec.section import Names, Section

if TYPE_CHECKING:
    from noworse.testgen.logs.redaction import Redactor

DEFAULT_PIPELINE = "en_core_web_sm"


def _compilable(patterns: tuple[str, ...]) -> tuple[str, ...]:
    for pattern in patterns:
        try:
            re.compile(pattern)
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"`{pattern}` is no regular expression ({error})") from None
    return patterns


def _pipeline(value: Any) -> Any:
    switch = {"true": DEFAULT_PIPELINE, "yes": DEFAULT_PIPELINE, "false": None, "no": None}
    return switch.get(str(value).lower(), value)


class RedactSpec(Section):
    enabled: bool = True
    patterns: Annotated[Names, AfterValidator(_compilable)] = Field(
        (), description="Regular expressions to mask too; with a group `value`, only that group."
    )
    function: str | None = Field(
        None, description="module:function, which is given each text and returns it redacted."
    )
    names: Annotated[str | None, BeforeValidator(_pipeline, json_schema_input_type=bool | str)] = (
        Field(None, description="Replace people's names too: true, or a spaCy pipeline.")
    )

    def redactor(self, root: Path) -> "Redactor | None":
        """None if redaction is off. `function`, and a pipeline's folder, start at `root`."""
        if not self.enabled:
            return None
        from noworse.testgen.logs.redaction import Redactor
        from noworse.testgen.rules.user_code import import_function

        function = import_function(self.function, str(root.resolve())) if self.function else None
        names = (
            str(root / self.names) if self.names and (root / self.names).is_dir() else self.names
        )
        return Redactor([re.compile(pattern) for pattern in self.patterns], function, names)
