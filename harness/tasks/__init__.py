"""What a call is, for a BAML function and for a chat workflow."""
