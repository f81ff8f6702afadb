"""Cases as BAML test blocks."""
