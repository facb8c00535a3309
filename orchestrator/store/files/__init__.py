"""Files in the database, so that a fleet needs no shared disk or bucket."""
