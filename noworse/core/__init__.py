"""Errors and frozen records, shared by every layer. No I/O."""
