"""`noworse init`: a new project from what is in a folder."""
