"""Listing and searching runs and open gates."""
