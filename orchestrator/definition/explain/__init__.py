"""A workflow in plain words or as a diagram."""
