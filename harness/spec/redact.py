"""The `redact:` section."""

from noworse.harness.spec.section import Section


class RedactSpec(Section):
    enabled: bool = True
