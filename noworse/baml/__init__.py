"""All that knows BAML: its declarations, its runtime, its quoting, and edits to its source."""
