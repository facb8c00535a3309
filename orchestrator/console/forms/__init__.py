"""Drawing forms, and reading what was typed in them."""
