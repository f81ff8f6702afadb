"""Stands for the shop's own code: the check that its payment service runs on every refund."""

SMALLEST_CENTS = 100


def validate(arguments: dict) -> None:
    if arguments["amount_cents"] < SMALLEST_CENTS:
        raise ValueError(f"the smallest refund is {SMALLEST_CENTS} cents")
