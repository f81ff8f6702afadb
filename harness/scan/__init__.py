"""Model ids in a code base, and their deadlines."""
