"""Commands that change runs and workflows."""
