"""The migration YAML, and what is known about each model."""
