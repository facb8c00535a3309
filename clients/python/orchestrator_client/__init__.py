"""The Python client, and what the server shares with it: errors, models, limits, templates and expressions."""
