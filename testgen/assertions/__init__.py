"""The assertion language, and the scoring of an answer against a case."""
