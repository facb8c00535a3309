"""Alerts: what they say, who gets them, and the channels that carry them."""
