"""Cases and their requirements: read, scored, audited, and written as BAML tests."""
