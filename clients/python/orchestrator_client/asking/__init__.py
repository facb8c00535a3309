"""Asking for approval from Python code and from the terminal."""
