"""The user's own app as a task: it runs unchanged, and its model calls pass through a proxy."""
