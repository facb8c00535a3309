"""Alerts that are due or were sent, and dead letters."""
