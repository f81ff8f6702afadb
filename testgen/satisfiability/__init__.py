"""Whether any answer can meet a set of requirements: by a guess, then by z3."""
