"""The wire formats. Each module reads whole replies, and puts streamed ones together."""
