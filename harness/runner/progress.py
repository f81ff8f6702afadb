"""What a run tells its user while it works. This base class is silent."""


class Progress:
    def say(self, text: str) -> None:
        """A line that stays."""

    def stage(self, text: str) -> None:
        """What the calls from here on are for."""

    def count(self, paid: int, reused: int, spent: float) -> None:
        """The totals so far, after each call. It must be cheap."""
