"""Seeded simulations of a fleet, and the promises that judge them."""
