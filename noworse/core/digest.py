"""Stable hashes of plain data. They key the store, so their form is part of its format."""

from hashlib import blake2b

import msgspec

_canonical = msgspec.json.Encoder(order="sorted").encode


def digest(*parts: object) -> str:
    """A hash that depends on neither the order of keys nor the process."""
    return blake2b(_canonical(parts), digest_size=12).hexdigest()
