"""Numbers about the fleet: shared gauges, metrics, and whether the database can still grow."""
