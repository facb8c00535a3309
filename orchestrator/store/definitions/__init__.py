"""Saved workflows, and the definitions of requests."""
