"""The stored hashes cover this file's text, so it never changes."""


def validate(arguments):
    if arguments["amount_cents"] < 100:
        raise ValueError("the smallest refund is 100 cents")
