"""Real processes and servers that tests start."""
