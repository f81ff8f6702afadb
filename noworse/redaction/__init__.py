"""Personal data and secrets: found in text, and replaced."""
