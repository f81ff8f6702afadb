"""Upkeep of a corpus: disagreements, review, triage and retirement."""
