"""Keys, seals and their verification. Nothing here needs a database, so an export is checked by the same code."""
