"""Open and closed gates across runs, for the inbox and for insights."""
