"""The same calls and checks in each other tool. Arguments: URL, cases file, concurrency."""
