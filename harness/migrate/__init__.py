"""A migration from gate to repair, and on to `apply`."""
