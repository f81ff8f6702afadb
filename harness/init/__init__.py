"""A new project, from what is in a folder."""
