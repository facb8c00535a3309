"""Runs: their rows, the queue of their steps, and removing them."""
