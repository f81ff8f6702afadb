"""The jobs that take a candidate to users: stages, the shadow, the drill and releases."""
