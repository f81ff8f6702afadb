"""Intervals from observations, and the choice of what to observe next. No I/O."""
