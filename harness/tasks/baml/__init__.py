"""A BAML function as a task."""
