"""After a failed gate: the search for a prompt, and the gate that judges it."""
