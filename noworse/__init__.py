"""Show that a new model is no worse than the one it replaces."""
