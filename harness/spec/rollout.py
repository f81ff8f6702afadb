"""The `rollout:` section."""

from noworse.harness.spec.section import Section


class RolloutSpec(Section):
    pass
