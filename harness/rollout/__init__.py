"""Shadow, canary and rollback in production."""
