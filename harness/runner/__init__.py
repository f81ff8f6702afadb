"""The runner, its spend cap, and the store that keeps each call."""
