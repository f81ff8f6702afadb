"""The server side of the wire formats: what a client sends, and what it is sent back."""
