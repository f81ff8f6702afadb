"""All that knows BAML: its declarations, its runtime, and how to write text into its source."""
