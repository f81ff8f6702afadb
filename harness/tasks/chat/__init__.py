"""A chat workflow as a task."""
