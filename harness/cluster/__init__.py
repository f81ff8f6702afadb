"""Calls that the workers of a Ray cluster make."""
