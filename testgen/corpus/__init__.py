"""Corpus files in every format, read into cases and edited in place."""
