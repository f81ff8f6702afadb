"""Models that are fetched and served on this machine."""
