"""HTTP to model providers: requests, retries, and each wire format."""
