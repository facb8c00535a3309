"""Receipts: the signed tokens that say how a gate was decided."""
