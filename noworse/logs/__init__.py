"""Production logs, read into redacted cases."""
